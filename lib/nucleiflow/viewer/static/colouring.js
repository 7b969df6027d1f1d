// Turns the chosen colour and filter into `state.colouring`, which the nuclei and their legend both follow.

import { latestOnly, slideUrl } from "./api.js";
import { state, update, watch } from "./state.js";
import { notice } from "./status.js";

const USUAL_COLUMNS = ["dab_positive", "cell_type"];
const RETRY_MS = 2000;

export const PLAIN = [60, 255, 120];

const unpacked = (palette) =>
  palette.map((packed) => Bokeh.require("core/util/color").color2rgba(packed).slice(0, 3));
// Turbo's darkest ends would vanish on haematoxylin.
export const FEATURE_RAMP = unpacked(Bokeh.Palettes.turbo(72).slice(8, -6));
export const DENSITY_RAMP = unpacked(Bokeh.Palettes.viridis(64));

export const along = (ramp, share) => ramp[Math.round(Math.min(Math.max(share, 0), 1) * (ramp.length - 1))];

export const columnNamed = (name) => state.about.columns.find((column) => column.name === name);

/** The colour and filter, as far as this slide has their columns. They are kept for slides that do. */
export function choice() {
  const colour = state.colour === "" ? "" : ([state.colour, ...USUAL_COLUMNS].find(columnNamed) ?? "");
  const { hide, filter, min, max } = state;
  return {
    colour,
    hide,
    ...(columnNamed(filter)?.has_classes === false ? { filter, min, max } : { filter: "" }),
  };
}

function colourScale(legend) {
  if (!legend) return () => PLAIN;
  if (legend.classes) return (code) => legend.classes[code]?.colour;
  const unknown = [150, 150, 150];
  return (value) => along(FEATURE_RAMP, (value - legend.low) / (legend.high - legend.low)) ?? unknown;
}

const getLegend = latestOnly();

async function recolour() {
  const query = choice();
  try {
    const legend = await getLegend(slideUrl("legend", query));
    update({ colouring: { query, legend, colourOf: colourScale(legend.colour) } });
    notice("colouring", "");
  } catch (error) {
    update({ colouring: null });
    notice("colouring", error.message);
    if (error.status !== 400) setTimeout(recolour, RETRY_MS);
  }
}

watch(["about", "colour", "hide", "filter", "min", "max"], recolour);
