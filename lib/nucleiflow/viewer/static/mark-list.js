// Shows the marks: on the slide, and in the panel that lists regions and says where the files are.

import { latestOnly, slideUrl } from "./api.js";
import { choice } from "./colouring.js";
import { byId, element, number, refill, swatch } from "./dom.js";
import { fitting, moveTo } from "./map.js";
import { KINDS, change } from "./marks.js";
import { Shapes, boxOf } from "./shapes.js";
import { state, watch } from "./state.js";

const USES = {
  regions: "Regions, for the annotations column of a sample sheet:",
  nuclei: "Nuclei, for nucleiflow train types:",
  tissue: "Tissue, for nucleiflow tissue train --annotations:",
};

const shapes = {
  regions: new Shapes({ line_width: 2.5, fill_alpha: 0.08 }),
  tissue: new Shapes({ line_width: 2, fill_alpha: 0.3 }, { marker: "square", size: 15 }),
  nuclei: new Shapes({ line_width: 0 }, { size: 10 }),
};
const getCounts = latestOnly();

function drawMarks() {
  for (const kind of KINDS) {
    shapes[kind].show(
      state.layers.includes("marks") ? state.marks[kind].map((mark) => ({ ...mark, label: mark.name })) : [],
    );
  }
}

function regionRow(mark, count) {
  const name = element("input", { defaultValue: mark.name, maxLength: 200, ariaLabel: "Region's name" });
  name.onchange = () =>
    change({ kind: "regions", add: [{ ...mark, name: (name.defaultValue = name.value) }] });
  const show = element("button", { onclick: () => moveTo(fitting(boxOf(mark.geometry), 1.3)) }, "Show");
  const remove = element(
    "button",
    { onclick: () => change({ kind: "regions", remove: [mark.id] }) },
    "Delete",
  );
  const facts = [
    mark.class_name,
    mark.area_mm2 && `${number(mark.area_mm2, 3)} mm²`,
    count >= 0 && `${number(count)} nuclei shown`,
  ];
  return element(
    "li",
    {},
    swatch(mark.colour),
    name,
    show,
    remove,
    element("p", { className: "muted" }, facts.filter(Boolean).join(" · ")),
  );
}

async function listRegions() {
  const counts = state.marks.regions.length
    ? await getCounts(slideUrl("inside", choice())).catch(() => ({}))
    : {};
  const isTyping = [...byId("regions").querySelectorAll("input")].some(
    (name) => name.value !== name.defaultValue,
  );
  if (!isTyping)
    refill(
      byId("regions"),
      state.marks.regions.map((mark) => regionRow(mark, counts[mark.id])),
    );
}

function listFiles() {
  const kinds = KINDS.filter((kind) => state.markFiles[kind]?.marks.length);
  const files = kinds.map((kind) =>
    element("p", {}, USES[kind], element("code", {}, state.markFiles[kind].file)),
  );
  byId("files").replaceChildren(
    ...(files.length ? files : ["What you draw or mark is saved at once, as QuPath GeoJSON."]),
  );
  byId("saved").className = state.unsaved ? "unsaved" : "";
  byId("saved").textContent = state.unsaved ? "Saving…" : files.length ? "Saved" : "";
}

watch(["marks", "layers"], drawMarks);
watch(["marks", "colouring"], listRegions);
watch(["marks"], listFiles);
