// The chosen nucleus: its highlight, and the card of its measurements.

import { get, latestOnly, slideUrl } from "./api.js";
import { choice, columnNamed } from "./colouring.js";
import { byId, element } from "./dom.js";
import { Shapes } from "./shapes.js";
import { state, update, watch } from "./state.js";
import { flash } from "./status.js";

const FIRST_COLUMNS = [
  ...[
    "learnt_type",
    "cell_type",
    "cell_type_confidence",
    "dab_positive",
    "dab_mean_od",
    "area_um2",
    "circularity",
  ],
  ...["eccentricity", "haematoxylin_mean_od", "agreement", "tissue_class", "region"],
];
const FLAGS = ["on_edge", "out_of_focus", "in_fold"];
const WORDS = new Map([
  [true, "yes"],
  [false, "no"],
  [null, "–"],
]);
const REACH_PX = 4;

const highlight = new Shapes({ line_width: 3, fill_alpha: 0 });
const getChosen = latestOnly();

/** The shown nucleus at a place, or null. */
export function nucleusAt([x, y]) {
  return get(slideUrl("nucleus", { ...choice(), x, y, reach: Math.min(REACH_PX * state.scale, 20) }));
}

export const nucleusWithId = (id, ask = get) => ask(slideUrl("nucleus", { colour: choice().colour, id }));

function row(name, value) {
  const { unit = "", meaning = "" } = columnNamed(name) ?? {};
  const text = WORDS.get(value) ?? `${value} ${unit}`.trim();
  return element("tr", { title: meaning }, element("th", {}, name), element("td", { title: text }, text));
}

function fillCard({ id, values }) {
  const { colour, filter } = choice();
  const first = new Set([
    ...FIRST_COLUMNS,
    colour,
    filter,
    byId("ranked").value,
    ...FLAGS.filter((flag) => values[flag]),
  ]);
  const groups = Map.groupBy(Object.keys(values), (name) => columnNamed(name)?.group ?? "Position");
  byId("nucleus-title").textContent = `Nucleus ${id}`;
  byId("nucleus-main").replaceChildren(
    ...[...first].filter((name) => values[name] != null).map((name) => row(name, values[name])),
  );
  byId("nucleus-all").replaceChildren(
    ...[...groups].flatMap(([group, names]) => [
      element("tr", {}, element("th", { colSpan: 2 }, group)),
      ...names.map((name) => row(name, values[name])),
    ]),
  );
}

async function showChosen() {
  const id = state.nucleus;
  const nucleus =
    id === null ? null : await nucleusWithId(id, getChosen).catch((error) => flash(error.message));
  if (id !== state.nucleus) return;
  byId("nucleus").hidden = !nucleus;
  highlight.show(nucleus ? [{ geometry: nucleus.geometry, colour: [255, 255, 255] }] : []);
  if (nucleus) fillCard(nucleus);
}

byId("nucleus-close").onclick = () => update({ nucleus: null });
watch(["about", "nucleus", "colour", "filter"], showChosen);
