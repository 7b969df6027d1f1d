// The controls that colour the nuclei, and the legend that says what the colours mean.

import { DENSITY_RAMP, FEATURE_RAMP, PLAIN, choice, columnNamed } from "./colouring.js";
import { byId, css, element, number, refill, swatch } from "./dom.js";
import { showsOutlines } from "./nuclei.js";
import { state, toggle, update, watch } from "./state.js";

/** Fills `select` with the slide's columns that `suit`, by group, after an option for none if that is named. */
export function listColumns(select, suit, none) {
  const groups = Map.groupBy(state.about.columns.filter(suit), (column) => column.group);
  const option = ({ name, meaning }) => element("option", { value: name, title: meaning }, name);
  select.replaceChildren(
    ...(none ? [element("option", { value: "" }, none)] : []),
    ...[...groups].map(([label, columns]) => element("optgroup", { label }, ...columns.map(option))),
  );
}

/** What the colours mean at this zoom: a `title`, and either `classes` or a `ramp` with its `ends`. */
export function colourKey() {
  const { query, legend } = state.colouring;
  const isClose = showsOutlines();
  if (!query.colour) {
    if (isClose) return { title: "", classes: [{ name: "nuclei", colour: PLAIN }] };
    return { title: "nuclei per mm²", ramp: DENSITY_RAMP, ends: ["0", `≥ ${number(legend.high_per_mm2)}`] };
  }
  const { classes, low, high } = legend.colour;
  if (classes) return { title: `${isClose ? "" : "commonest "}${query.colour}`, classes };
  const unit = columnNamed(query.colour)?.unit;
  const title = `${isClose ? "" : "mean "}${query.colour}${unit ? ` (${unit})` : ""}`;
  return { title, ramp: FEATURE_RAMP, ends: [`≤ ${number(low, 3)}`, `≥ ${number(high, 3)}`] };
}

function classRows(classes) {
  const total = classes.reduce((sum, one) => sum + one.count, 0);
  return classes.map(({ name, colour, count }) => {
    const box = element("input", { type: "checkbox", checked: !state.hide.includes(name), ariaLabel: name });
    box.onchange = () => toggle("hide", name, !box.checked);
    const share = element(
      "span",
      { className: "share muted" },
      total ? `${((100 * count) / total).toFixed(1)}%` : "",
    );
    return element(
      "label",
      {},
      box,
      swatch(colour),
      element("span", { className: "name" }, name),
      number(count),
      share,
    );
  });
}

function rampRows({ title, ramp, ends }) {
  return [
    element("div", { className: "ramp", style: `background: linear-gradient(to right, ${ramp.map(css)})` }),
    element(
      "div",
      { className: "ends muted" },
      ...[ends[0], title, ends[1]].map((text) => element("span", {}, text)),
    ),
  ];
}

let drawnFor = [];

function drawLegend() {
  const drawnNow = [state.colouring, showsOutlines()];
  if (drawnNow.every((value, index) => value === drawnFor[index])) return;
  drawnFor = drawnNow;
  if (!state.colouring) return byId("legend").replaceChildren();
  const { query, legend } = state.colouring;
  const key = colourKey();
  const rows = key.ramp ? rampRows(key) : query.colour ? classRows(key.classes) : [];
  const fading = `From afar: the ${key.ramp ? "mean" : "commonest"}, paler where nuclei are sparse.`;
  refill(byId("legend"), [
    ...rows,
    query.colour && !showsOutlines() ? element("p", { className: "ends muted" }, fading) : "",
  ]);
  const all = state.about.summary.nuclei;
  byId("shown").textContent =
    legend.shown === all ? "" : `${number(legend.shown)} of ${number(all)} nuclei are shown.`;
}

byId("colour").onchange = ({ target: { value: colour } }) => {
  const leadsFilter = columnNamed(colour)?.has_classes === false && state.min === null && state.max === null;
  update({ colour, hide: [], filter: leadsFilter ? colour : state.filter });
  toggle("layers", "nuclei", true);
};
byId("show-nuclei").onchange = ({ target }) => toggle("layers", "nuclei", target.checked);
byId("opacity").oninput = ({ target }) => update({ opacity: target.valueAsNumber });

watch(["about"], () => listColumns(byId("colour"), () => true, "Density, or plain"));
watch(["about", "colour", "layers", "opacity"], () => {
  byId("colour").value = choice().colour;
  byId("show-nuclei").checked = state.layers.includes("nuclei");
  byId("opacity").value = state.opacity;
});
watch(["colouring", "scale"], drawLegend);
