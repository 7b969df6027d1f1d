// The choice of tool and class, and learning from the marks.

import { post, slideUrl } from "./api.js";
import { addClass, chooseClass, chosenClass, classesFor } from "./classes.js";
import { byId, element, refill, swatch } from "./dom.js";
import { KINDS, redo, steps, sync, undo } from "./marks.js";
import { refresh } from "./slides.js";
import { state, toggle, update, watch } from "./state.js";
import { flash } from "./status.js";

const HINTS = {
  regions: "Drag round it, or click its corners and double-click. Shift drags a box, and Space pans.",
  nuclei: "Click five or more nuclei of each type. The keys 1 to 9 choose the type.",
  tissue: "Click about five places well inside each kind of tissue, or drag round them. Space pans.",
};

function drawPalette() {
  const { tool } = state;
  for (const button of byId("tools").children) button.ariaPressed = button.value === tool;
  byId("undo").disabled = !steps().undo.length;
  byId("redo").disabled = !steps().redo.length;
  byId("palette").hidden = !KINDS.includes(tool);
  const chips = (KINDS.includes(tool) ? classesFor(tool) : []).map(([name, colour]) => {
    const count = state.marks[tool].filter((mark) => mark.class_name === name).length;
    const properties = {
      ariaPressed: name === chosenClass().class_name,
      onclick: () => (chooseClass(name), drawPalette()),
    };
    return element("button", properties, swatch(colour), name, count ? ` · ${count}` : "");
  });
  refill(byId("classes"), chips);
  byId("learn").hidden = tool === "regions";
  byId("hint").textContent = HINTS[tool];
}

function onNewClass(event) {
  event.preventDefault();
  const input = event.target.elements.name;
  if (input.value.trim()) addClass(input.value);
  input.value = "";
  input.blur();
  drawPalette();
}

async function learn({ currentTarget: button }) {
  const [subject, label] = [state.tool, button.textContent];
  Object.assign(button, { disabled: true, textContent: "Learning…" });
  try {
    await sync();
    const { printed } = await post(slideUrl(`learn/${subject}`));
    byId("learnt").querySelector("pre").textContent = printed;
    Object.assign(byId("learnt"), { hidden: false, open: true });
    await refresh();
    if (subject === "nuclei") update({ colour: "learnt_type", hide: [] });
    else toggle("layers", "classes", false);
    toggle("layers", subject === "nuclei" ? "nuclei" : "learnt", true);
    flash("Recoloured. Mark what is still wrong, and learn again.");
  } finally {
    Object.assign(button, { disabled: false, textContent: label });
  }
}

for (const button of byId("tools").children) button.onclick = () => update({ tool: button.value });
byId("undo").onclick = undo;
byId("redo").onclick = redo;
byId("new-class").onsubmit = onNewClass;
byId("learn").onclick = learn;
watch(["about", "tool", "marks"], drawPalette);
watch(["tool"], () => state.tool === "look" || toggle("layers", "marks", true));
