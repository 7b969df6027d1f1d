// Going to a nucleus, to the extremes of a feature, or to a hotspot.

import { remember } from "./address.js";
import { get, slideUrl } from "./api.js";
import { choice, columnNamed } from "./colouring.js";
import { byId } from "./dom.js";
import { listColumns } from "./legend.js";
import { fitting, moveTo } from "./map.js";
import { nucleusWithId } from "./nucleus.js";
import { Shapes, polygon } from "./shapes.js";
import { state, update, watch } from "./state.js";
import { flash } from "./status.js";

const NUCLEUS_SCALE_UM = 0.2;

const disc = new Shapes({ line_width: 2.5, fill_alpha: 0, line_dash: "dashed" });
let ranking = { ids: [], place: 0, end: "" };

export async function goToNucleus(id) {
  const [x, y] = (await nucleusWithId(id)).point;
  moveTo({ x, y, scale: Math.min(state.scale, NUCLEUS_SCALE_UM) });
  update({ nucleus: id });
}

function goToDisc([x, y, diameter], label) {
  const radius = diameter / 2;
  const angles = Array.from({ length: 96 }, (_, step) => (step * Math.PI) / 48);
  const geometry = polygon(
    angles.map((angle) => [x + radius * Math.cos(angle), y + radius * Math.sin(angle)]),
  );
  disc.show([{ geometry, label, colour: [255, 255, 255] }]);
  remember();
  moveTo(fitting([x - radius, y - radius, x + radius, y + radius], 1.25));
}

export const clearDisc = () => disc.show([]);

function setRanking(changes) {
  const { ids, place, end } = (ranking = { ...ranking, ...changes });
  byId("ranks").hidden = !ids.length;
  byId("rank").textContent = ids.length ? `${end} ${place + 1} of ${ids.length}` : "";
  return ids.length && goToNucleus(ids[place]);
}

async function rank(end) {
  const ids = await get(
    slideUrl("extremes", { ...choice(), column: byId("ranked").value, largest: end === "highest" }),
  );
  if (!ids.length) flash("No nucleus that is shown has a value in that column.");
  remember();
  await setRanking({ ids, place: 0, end });
}

const step = (by) => setRanking({ place: Math.min(Math.max(ranking.place + by, 0), ranking.ids.length - 1) });

byId("lowest").onclick = () => rank("lowest");
byId("highest").onclick = () => rank("highest");
byId("rank-back").onclick = () => step(-1);
byId("rank-on").onclick = () => step(1);
byId("ranked").onchange = () => setRanking({ ids: [] });
byId("hotspot").onclick = () => goToDisc(state.about.hotspot, `Hotspot: ${state.about.hotspot[3]}% positive`);
byId("densest").onclick = async () => {
  const place = await get(slideUrl("densest", choice()));
  if (place) goToDisc(place, "Densest");
  else flash("No nuclei are shown.");
};
byId("find").onsubmit = (event) => {
  event.preventDefault();
  const typed = event.target.elements.id.value.replace(/[\s,#]/g, "");
  if (!/^\d+$/.test(typed)) return flash("Give a nucleus_id, which is a whole number.");
  remember();
  return goToNucleus(Number(typed));
};

watch(["about"], () => {
  const chosen = byId("ranked").value;
  listColumns(byId("ranked"), (column) => !column.has_classes);
  byId("ranked").value = columnNamed(chosen) ? chosen : "area_um2";
  byId("hotspot").hidden = !state.about.hotspot;
  clearDisc();
});
watch(["about", "colour", "hide", "filter", "min", "max"], () => setRanking({ ids: [] }));
watch(["about", "colour"], () => {
  if (columnNamed(state.colour)?.has_classes === false) byId("ranked").value = state.colour;
});
