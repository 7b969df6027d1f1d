// Saves the view as a PNG, over a caption with its legend.

import { byId, css, element } from "./dom.js";
import { layerKey } from "./layers.js";
import { colourKey } from "./legend.js";
import { frame, snapshot } from "./map.js";
import { state } from "./state.js";

const [LINE_PX, MARGIN_PX, SWATCH_PX, RAMP_PX] = [22, 12, 12, 120];
const FONT = "13px sans-serif";

/** Each has its `text`, and perhaps `colours` to put before it. */
function captionParts() {
  const parts = [{ text: state.about.name }];
  if (state.colouring && state.layers.includes("nuclei")) {
    const { title, classes, ramp, ends } = colourKey();
    const { filter, min, max } = state.colouring.query;
    if (ramp) parts.push({ text: `${title}:  ${ends[0]}`, gap: 6 }, { text: ends[1], colours: ramp });
    else parts.push({ text: title && `${title}:`, gap: 8 });
    for (const { name, colour } of classes ?? [])
      if (!state.hide.includes(name)) parts.push({ text: name, colours: [colour] });
    if ((min ?? max ?? null) !== null)
      parts.push({ text: `only ${[min, filter, max].filter((one) => one !== null).join(" ≤ ")}` });
  }
  return [...parts, ...layerKey().map(([text, colour]) => ({ text, colours: [colour] }))];
}

/** Gives each of `parts` its `x`, its `line`, and the width of its `key`. */
function laidOut(parts, context) {
  let [x, line] = [MARGIN_PX, 0];
  return parts.map((part) => {
    const key = part.colours ? (part.colours.length > 1 ? RAMP_PX : SWATCH_PX) : 0;
    const width = (key && key + 5) + context.measureText(part.text).width;
    if (x + width > frame.clientWidth - MARGIN_PX) [x, line] = [MARGIN_PX, line + 1];
    const placed = { ...part, x, line, key };
    x += width + (part.gap ?? 18);
    return placed;
  });
}

async function savePicture() {
  const view = snapshot();
  const sheet = new OffscreenCanvas(view.width, view.height);
  const context = sheet.getContext("2d");
  context.font = FONT;
  const parts = laidOut(captionParts(), context);
  sheet.height += ((parts.at(-1).line + 1) * LINE_PX + MARGIN_PX) * devicePixelRatio;
  context.fillStyle = "white";
  context.fillRect(0, 0, sheet.width, sheet.height);
  context.drawImage(view, 0, 0);
  context.scale(devicePixelRatio, devicePixelRatio);
  Object.assign(context, { font: FONT, textBaseline: "middle" });
  for (const { text, colours = [], x, line, key } of parts) {
    const y = frame.clientHeight + MARGIN_PX / 2 + (line + 0.5) * LINE_PX;
    colours.forEach((colour, index) => {
      const start = (key * index) / colours.length;
      context.fillStyle = css(colour);
      context.fillRect(x + start, y - SWATCH_PX / 2, key - start, SWATCH_PX);
    });
    context.fillStyle = "black";
    context.fillText(text, x + (key && key + 5), y);
  }
  const href = URL.createObjectURL(await sheet.convertToBlob());
  element("a", {
    href,
    download: `${state.about.name}-x${Math.round(state.x)}-y${Math.round(state.y)}.png`,
  }).click();
  URL.revokeObjectURL(href);
}

byId("save-picture").onclick = savePicture;
