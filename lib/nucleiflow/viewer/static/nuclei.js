// The layer of nuclei: outlines up close, and density further out.

import { slideUrl } from "./api.js";
import { DENSITY_RAMP, along } from "./colouring.js";
import { css } from "./dom.js";
import { repaint } from "./map.js";
import { state, watch } from "./state.js";
import { TileLayer, pyramid } from "./tiles.js";

const OUTLINED_UP_TO_UM = 1.2; // for a tile's pixel
const DENSITY_ALPHA = 140;

const layer = new TileLayer();

const hasOutlines = (level) => state.about.finest_um * 2 ** level <= OUTLINED_UP_TO_UM;

export const showsOutlines = () => hasOutlines(pyramid().levelAt(state.scale));

/** `numbers` are laid out as `Selection.outlines` says. */
function outlines(numbers, { query, colourOf }) {
  const count = numbers[0];
  const [values, sizes] = [numbers.subarray(1, 1 + count), numbers.subarray(1 + count, 1 + 2 * count)];
  return (side) => {
    const picture = new OffscreenCanvas(side, side);
    const context = picture.getContext("2d");
    const zoom = side / state.about.tile_px;
    const isClose = state.scale < 0.3;
    context.lineWidth = (state.scale > 0.7 ? 1 : isClose ? 2 : 1.4) * devicePixelRatio;
    context.lineJoin = "bevel";
    let at = 1 + 2 * count;
    for (let ring = 0; ring < count; ring++) {
      context.beginPath();
      for (const end = at + 2 * sizes[ring]; at < end; at += 2) context.lineTo(numbers[at] * zoom, numbers[at + 1] * zoom);
      context.strokeStyle = context.fillStyle = css(colourOf(values[ring]));
      context.stroke();
      if (query.colour && !isClose) {  // Up close, the chromatin is worth more than a tint.
        context.globalAlpha = 0.4;
        context.fill();
        context.globalAlpha = 1;
      }
    }
    return { picture, side };
  };
}

/** `numbers` are laid out as `density_tile` says. */
async function density(numbers, { query, legend, colourOf }) {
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
      (hasOutlines(level) ? outlines : density)(new Float32Array(await response.arrayBuffer()), colouring),
  };
  layer.show(colouring ? source : null);
}

watch(["about", "colouring", "layers"], show);
watch(["about", "opacity"], () => {
  layer.opacity = state.opacity;
  repaint();
});
