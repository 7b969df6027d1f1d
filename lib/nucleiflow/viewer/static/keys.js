// The keyboard.

import { byId } from "./dom.js";
import { clearDisc } from "./jumps.js";
import { frame, moveTo } from "./map.js";
import { redo, undo } from "./marks.js";
import { showAll } from "./overview.js";
import { click, closeArea, dropArea, panInstead } from "./pointer.js";
import { state, toggle, update } from "./state.js";

const TOOLS = { l: "look", r: "regions", n: "nuclei", t: "tissue", e: "erase" };
const ARROWS = { arrowleft: [-1, 0], arrowright: [1, 0], arrowup: [0, -1], arrowdown: [0, 1] };

const zoom = (factor) => () => moveTo({ scale: state.scale * factor });

function pan([across, down], isFine) {
  const step = (isFine ? 8 : 150) * state.scale;
  frame.classList.toggle("aimed", frame.matches(":focus-within"));
  moveTo({ x: state.x + across * step, y: state.y + down * step });
}

/** After the arrow keys, Enter clicks the ring at the centre. After the mouse, it first ends any area. */
function enter() {
  if (frame.matches(".aimed") || !closeArea()) click([state.x, state.y]);
}

const ACTIONS = {
  "+": zoom(1 / Math.SQRT2),
  "=": zoom(1 / Math.SQRT2),
  "-": zoom(Math.SQRT2),
  0: showAll,
  o: () => toggle("layers", "nuclei"),
  pageup: () => byId("previous").click(),
  pagedown: () => byId("next").click(),
  escape: () => (dropArea(), clearDisc(), update({ nucleus: null })),
};

function actionFor(event) {
  const key = event.key.toLowerCase();
  if (event.ctrlKey || event.metaKey) return { z: event.shiftKey ? redo : undo, y: redo }[key];
  if (event.altKey || (event.target.matches("select, [type=range]") && key !== "escape")) return null;
  if (key in ARROWS) return () => pan(ARROWS[key], event.shiftKey);
  if (key in TOOLS) return () => update({ tool: TOOLS[key] });
  if (key >= "1" && key <= "9") return () => byId("classes").children[key - 1]?.click();
  if (key === "enter" && frame.matches(":focus-within")) return event.shiftKey ? closeArea : enter;
  if (key === " " && frame.matches(":focus-within, :hover")) return () => panInstead(true);
  return ACTIONS[key];
}

addEventListener("keydown", (event) => {
  const action =
    state.about && !event.target.matches("input:not([type=checkbox], [type=range])") && actionFor(event);
  if (!action) return;
  event.preventDefault();
  action();
});
addEventListener("keyup", (event) => event.key === " " && panInstead(false));
