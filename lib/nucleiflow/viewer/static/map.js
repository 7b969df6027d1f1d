// The Bokeh plot that everything is drawn on, and the camera that looks at it.

import { byId } from "./dom.js";
import { state, update, watch } from "./state.js";

const CLOSEST_UM = 0.04;

Bokeh.logger.set_level("warn");

export const frame = byId("map");

const pan = new Bokeh.PanTool();
const wheel = new Bokeh.WheelZoomTool({ speed: 1 / 450, maintain_focus: false });
export const plot = Bokeh.Plotting.figure({
  x_range: [0, 1],
  y_range: [1, 0],
  x_axis_type: null,
  y_axis_type: null,
  tools: [pan, wheel],
  toolbar_location: null,
  context_menu: null,
  sizing_mode: "stretch_both",
  min_border: 0,
  lod_threshold: null,
  outline_line_color: null,
  background_fill_color: null,
  border_fill_color: null,
});
plot.toolbar.active_scroll = wheel;
plot.add_layout(
  new Bokeh.ScaleBar({
    range: plot.x_range,
    unit: "µm",
    location: "bottom_left",
    padding: 6,
    bar_length: 0.15,
  }),
);

let view;
let isAiming = false;

/** Call it once every layer has been added. */
export async function showMap() {
  update({ sizePx: [frame.clientWidth, frame.clientHeight] });
  view = await Bokeh.Plotting.show(plot, frame);
}

export const repaint = () => view?.request_repaint();

/** A canvas of what is on the screen. */
export const snapshot = () => view.export("png").canvas;

export const allowPanning = (isAllowed) => (pan.active = isAllowed);

/** The left, top, right and bottom of what is in view. */
export function bounds() {
  const [across, down] = state.sizePx.map((px) => (px * state.scale) / 2);
  return [state.x - across, state.y - down, state.x + across, state.y + down];
}

/** The place under a pointer's `event`. */
export function placeOf(event) {
  const [corner, [left, top]] = [frame.getBoundingClientRect(), bounds()];
  return [
    left + (event.clientX - corner.left) * state.scale,
    top + (event.clientY - corner.top) * state.scale,
  ];
}

/** The camera that just shows a box. */
export function fitting([left, top, right, bottom], margin = 1.04) {
  const scale = margin * Math.max((right - left) / frame.clientWidth, (bottom - top) / frame.clientHeight);
  return { x: (left + right) / 2, y: (top + bottom) / 2, scale };
}

const clamp = (value, low, high) => Math.min(Math.max(value, low), high);

/** The nearest camera from which the slide that `about` describes cannot be lost. */
export function limited({ x, y, scale }, about = state.about) {
  const [width, height] = about.size_um;
  const farthest = Math.max(fitting([0, 0, width, height], 2).scale, 10);
  return { x: clamp(x, 0, width), y: clamp(y, 0, height), scale: clamp(scale, CLOSEST_UM, farthest) };
}

export const moveTo = (camera) => update(limited({ ...state, ...camera }));

function aim() {
  const [left, top, right, bottom] = bounds();
  isAiming = true;
  plot.x_range.setv({ start: left, end: right });
  plot.y_range.setv({ start: bottom, end: top });
  isAiming = false;
}

/** Takes over what Bokeh's tools have done to the ranges. */
function follow() {
  const { x_range: across, y_range: down } = plot;
  const scale = (across.end - across.start) / frame.clientWidth;
  const camera = { x: (across.start + across.end) / 2, y: (down.start + down.end) / 2, scale };
  if (Math.abs(scale / state.scale - 1) < 1e-6) moveTo({ ...camera, scale: state.scale });
  else moveTo(limited(camera).scale === scale ? camera : { scale });
  aim();
}

for (const range of [plot.x_range, plot.y_range]) {
  range.change.connect(() => isAiming || !state.about || queueMicrotask(follow));
}
watch(["x", "y", "scale", "sizePx"], aim);
new ResizeObserver(() => update({ sizePx: [frame.clientWidth, frame.clientHeight] })).observe(frame);
