// The overview map, and the buttons for the usual magnifications.

import { slideUrl } from "./api.js";
import { byId, element, onDrag } from "./dom.js";
import { bounds, fitting, moveTo } from "./map.js";
import { state, watch } from "./state.js";

const POWERS = [2, 5, 10, 20, 40];
const UM_AT_1X = 10;

const [picture, box] = byId("overview").children;

export const showAll = () => moveTo(fitting(state.about.extent_um));

const powers = POWERS.map((power) =>
  element("button", { onclick: () => moveTo({ scale: UM_AT_1X / power }) }, `${power}×`),
);
byId("powers").append(
  element("button", { onclick: showAll, title: "The whole slide (0)" }, "Fit"),
  ...powers,
);

onDrag(byId("overview"), (event) => {
  const [left, top, right, bottom] = state.about.extent_um;
  const { x, y, width, height } = picture.getBoundingClientRect();
  moveTo({
    x: left + ((event.clientX - x) / width) * (right - left),
    y: top + ((event.clientY - y) / height) * (bottom - top),
  });
});

watch(["about"], () => (picture.src = slideUrl("overview", { version: state.about.version })));
watch(["about", "x", "y", "scale", "sizePx"], () => {
  const [[left, top, right, bottom], seen] = [state.about.extent_um, bounds()];
  const [across, down] = [right - left, bottom - top].map((whole) => (um) => `${(100 * um) / whole}%`);
  Object.assign(box.style, {
    left: across(state.x - left),
    top: down(state.y - top),
    width: across(seen[2] - seen[0]),
    height: down(seen[3] - seen[1]),
  });
  powers.forEach(
    (button, index) =>
      (button.ariaPressed = Math.abs(Math.log((state.scale * POWERS[index]) / UM_AT_1X)) < 0.1),
  );
});
