// What clicks and drags on the slide do, with each tool.

import { chosenClass } from "./classes.js";
import { allowPanning, frame, moveTo, placeOf, plot } from "./map.js";
import { KINDS, change } from "./marks.js";
import { showsOutlines } from "./nuclei.js";
import { nucleusAt } from "./nucleus.js";
import { Shapes, boxOf, holds, polygon } from "./shapes.js";
import { state, update, watch } from "./state.js";
import { flash } from "./status.js";

const DRAG_PX = 4;
const NEAR_PX = 9;

const sketch = new Shapes({ line_width: 2, fill_alpha: 0.15 }, { size: 7 });
let corners = []; // of the area that is being drawn
let press = null; // the pointer's event, while its button is down
let isDragging = false;
let isPanningInstead = false;
let clicks = Promise.resolve(); // They wait for the server, and must stay in order.

const draws = () => ["regions", "tissue"].includes(state.tool) && !isPanningInstead;
const gapPx = (a, b) => Math.hypot(a[0] - b[0], a[1] - b[1]) / state.scale;
const point = (coordinates) => ({ type: "Point", coordinates });

function setCorners(places, pointer) {
  corners = places;
  const geometries = corners.length
    ? [polygon(pointer ? [...corners, pointer] : corners), point(corners[0])]
    : [];
  sketch.show(geometries.map((geometry) => ({ geometry, colour: chosenClass().colour })));
}

function addMark(geometry) {
  const numbers = state.marks.regions.map((mark) => Number(mark.name.match(/^Region (\d+)$/)?.[1] ?? 0));
  const name = state.tool === "regions" ? `Region ${Math.max(0, ...numbers) + 1}` : "";
  change({ kind: state.tool, add: [{ id: crypto.randomUUID(), geometry, name, ...chosenClass() }] });
}

/** Ends the area that is being drawn. Returns whether there was one. */
export function closeArea() {
  const drawn = corners;
  setCorners([]);
  if (drawn.length >= 3) addMark(polygon(drawn));
  return drawn.length > 0;
}

export const dropArea = () => setCorners([]);

export function panInstead(isPanning) {
  isPanningInstead = isPanning;
  allowPanning(!draws());
  plot.css_variables = { "--cursor": state.tool === "look" || isPanning ? "grab" : "crosshair" };
}

function addCorner(place) {
  if (corners.length >= 3 && gapPx(place, corners[0]) < NEAR_PX) closeArea();
  else if (!corners.length || gapPx(place, corners.at(-1)) > 2) setCorners([...corners, place]);
}

function markNucleus(place) {
  if (!showsOutlines()) return flash("Zoom in until you see outlines, and then mark the nuclei.");
  const [typed, slide, found] = [chosenClass(), state.about.name, nucleusAt(place)];
  const mark = (nucleus) => {
    if (!nucleus) return flash("No nucleus is shown there.");
    const earlier = state.marks.nuclei.filter((one) => holds(nucleus.geometry, one.geometry.coordinates));
    const add = [{ id: nucleus.mark_id, geometry: point(nucleus.point), ...typed }];
    if (slide === state.about.name) change({ kind: "nuclei", add, remove: earlier.map((one) => one.id) });
  };
  clicks = clicks
    .then(() => found)
    .then(mark, (error) => flash(`That nucleus was not marked. ${error.message}`));
}

/** Removes the nearest point, or else the smallest area round the place. */
function erase(place) {
  if (!state.layers.includes("marks")) return;
  const rank = ({ geometry }) => {
    if (geometry.type === "Point") {
      const gap = gapPx(place, geometry.coordinates);
      return gap < NEAR_PX ? gap : Infinity;
    }
    const [left, top, right, bottom] = boxOf(geometry);
    return holds(geometry, place) ? NEAR_PX + (right - left) * (bottom - top) : Infinity;
  };
  const marks = KINDS.flatMap((kind) =>
    state.marks[kind].map((mark) => ({ kind, id: mark.id, rank: rank(mark) })),
  );
  const [hit] = marks.filter((mark) => mark.rank < Infinity).sort((a, b) => a.rank - b.rank);
  if (hit) change({ kind: hit.kind, remove: [hit.id] });
}

async function choose(place) {
  update({ nucleus: (await nucleusAt(place))?.id ?? null });
}

export function click(place) {
  const tissue = () => addMark(point(place));
  return { look: choose, regions: addCorner, nuclei: markNucleus, tissue, erase }[state.tool](place);
}

function drag(event) {
  const [[x0, y0], [x1, y1]] = [placeOf(press), placeOf(event)];
  if (event.shiftKey)
    setCorners([
      [x0, y0],
      [x1, y0],
      [x1, y1],
      [x0, y1],
    ]);
  else if (!corners.length)
    setCorners([
      [x0, y0],
      [x1, y1],
    ]);
  else if (gapPx([x1, y1], corners.at(-1)) > 2) setCorners([...corners, [x1, y1]]);
}

frame.addEventListener("pointerdown", (event) => {
  frame.classList.remove("aimed");
  [press, isDragging] = [state.about && event.button === 0 && event.isPrimary ? event : null, false];
});
addEventListener("pointermove", (event) => {
  isDragging ||= press && Math.hypot(event.clientX - press.clientX, event.clientY - press.clientY) > DRAG_PX;
  if (press && isDragging && draws()) drag(event);
  else if (corners.length) setCorners(corners, placeOf(event));
});
addEventListener("pointerup", (event) => {
  if (press && !isDragging && !isPanningInstead) click(placeOf(event));
  else if (press && draws()) closeArea();
  press = null;
});
frame.addEventListener("dblclick", (event) => {
  const [x, y] = placeOf(event);
  if (state.tool === "look") moveTo({ x, y, scale: state.scale / 2.5 });
  else closeArea();
});
plot.stylesheets = [":host { cursor: var(--cursor, grab); }"];
watch(["slide", "tool"], () => (dropArea(), panInstead(false)));
