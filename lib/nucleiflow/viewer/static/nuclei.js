// The layer of nuclei: outlines up close, and density further out.

import { slideUrl } from "./api.js";
import { DENSITY_RAMP, along } from "./colouring.js";
import { css } from "./dom.js";
import { repaint } from "./map.js";
import { state, watch } from "./state.js";
import { TileLayer, pyramid } from "./tiles.js";

const OUTLINED_UP_TO_UM = 1.2; // for a tile's pixel
const CLOSE_UM = 0.3; // From here on, the chromatin is worth more than a tint.
const STEPS_PER_UM = 32;
const LEAST_STEP_PX = 2.5;
const FILL_OPACITY = 0.4;
const DENSITY_ALPHA = 140;

const layer = new TileLayer();

const hasOutlines = (level) => state.about.finest_um * 2 ** level <= OUTLINED_UP_TO_UM;

export const showsOutlines = () => hasOutlines(pyramid().levelAt(state.scale));

/** Traces the closed rings that `points` hold one after another, without any step under `leastStep`. */
function trace(context, points, leastStep) {
  context.beginPath();
  for (let at = 0, start = 0, last = 0; at < points.length; at += 2) {
    const [x, y] = [points[at], points[at + 1]];
    const closes = at > start && x === points[start] && y === points[start + 1];
    const isShort = Math.abs(x - points[last]) + Math.abs(y - points[last + 1]) < leastStep;
    if (at === start) context.moveTo(x, y);
    else if (closes || !isShort) context.lineTo(x, y);
    else continue;
    last = at;
    if (closes) start = at + 2;
  }
}

/** `buffer` is laid out as `Selection.outlines` says. */
function outlines(buffer, { query, colourOf }, level) {
  const [count] = new Float32Array(buffer, 0, 1);
  const [values, sizes] = [4, 4 + 4 * count].map((start) => new Float32Array(buffer, start, count));
  const points = new Int16Array(buffer, 4 + 8 * count);
  const sideSteps = pyramid().sideUm(level) * STEPS_PER_UM;
  return (side) => {
    const picture = new OffscreenCanvas(side, side);
    const context = picture.getContext("2d");
    const isClose = state.scale < CLOSE_UM;
    const linePx = state.scale > 0.7 ? 1 : isClose ? 2 : 1.4;
    context.scale(side / sideSteps, side / sideSteps);
    context.lineWidth = (linePx * devicePixelRatio * sideSteps) / side;
    context.lineJoin = "bevel";
    for (let index = 0, at = 0; index < count; index++) {
      trace(context, points.subarray(at, (at += 2 * sizes[index])), (LEAST_STEP_PX * sideSteps) / side);
      const colour = colourOf(values[index]);
      context.strokeStyle = css(colour);
      context.stroke();
      if (!query.colour || isClose) continue;
      context.fillStyle = css([...colour, FILL_OPACITY]);
      context.fill("evenodd");
    }
    return { picture: picture.transferToImageBitmap(), side };
  };
}

/** `buffer` is laid out as `density_tile` says. */
async function density(buffer, { query, legend, colourOf }) {
  const numbers = new Float32Array(buffer);
  const bins = numbers.length / 2;
  const side = Math.sqrt(bins);
  const pixels = new ImageData(side, side);
  for (let bin = 0; bin < bins; bin++) {
    const share = numbers[bin] / legend.high_per_mm2;
    const colour = query.colour ? colourOf(numbers[bins + bin]) : along(DENSITY_RAMP, share);
    if (!colour) continue;
    pixels.data.set(colour, 4 * bin);
    pixels.data[4 * bin + 3] = DENSITY_ALPHA * Math.min((query.colour ? 3 : 8) * share, 1);
  }
  const picture = await createImageBitmap(pixels);
  return () => ({ picture, side });
}

let shown;

function show() {
  const colouring = state.layers.includes("nuclei") && state.colouring;
  if (colouring === shown) return;
  shown = colouring;
  const source = {
    ...pyramid(),
    url: (level, ...place) =>
      slideUrl(`${hasOutlines(level) ? "outlines" : "density"}/${level}/${place.join("/")}`, colouring.query),
    read: async (response, level) =>
      (hasOutlines(level) ? outlines : density)(await response.arrayBuffer(), colouring, level),
  };
  layer.show(colouring ? source : null);
}

watch(["about", "colouring", "layers"], show);
watch(["about", "opacity"], () => {
  layer.opacity = state.opacity;
  repaint();
});
