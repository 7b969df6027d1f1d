// What the page says about itself: notices over the slide, and whether it is still loading.

import { byId, element } from "./dom.js";

const notices = new Map();
const loading = new Set(["slide"]);
let flashTimer;

/** Shows `text` until another is given for the same `topic`. An empty one clears it. */
export function notice(topic, text) {
  if ((notices.get(topic) ?? "") === (text || "")) return;
  if (text) notices.set(topic, text);
  else notices.delete(topic);
  const texts = [...new Set(notices.values())];
  byId("notices").replaceChildren(...texts.map((one) => element("p", { className: "floating card" }, one)));
}

/** Shows `text` for long enough to read it. */
export function flash(text) {
  notice("flash", text);
  clearTimeout(flashTimer);
  flashTimer = setTimeout(notice, 3000 + 60 * text.length, "flash");
}

export const isLoading = () => loading.size > 0;

export function setLoading(part, isUnfinished) {
  loading[isUnfinished ? "add" : "delete"](part);
  byId("map").ariaBusy = isLoading();
}
