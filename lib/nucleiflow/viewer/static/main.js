// Starts the page. Layers are drawn in the order of these imports.

import "./layers.js";
import "./nuclei.js";
import "./filter.js";
import "./mark-list.js";
import "./keys.js";
import "./palette.js";
import "./picture.js";
import { readAddress } from "./address.js";
import { Refusal } from "./api.js";
import { showMap } from "./map.js";
import { sync } from "./marks.js";
import { listSlides, refresh, show } from "./slides.js";
import { state } from "./state.js";
import { flash, notice } from "./status.js";

const POLL_MS = 2500;

async function poll() {
  try {
    if (!document.hidden) await refresh();
    notice("server", "");
  } catch (error) {
    notice("server", error.message);
  }
  if (state.unsaved) await sync();
  setTimeout(poll, POLL_MS);
}

addEventListener("unhandledrejection", (event) => {
  flash(event.reason.message);
  if (event.reason instanceof Refusal) event.preventDefault();
});
addEventListener("popstate", () => show(readAddress()));

await Promise.all([listSlides(), showMap()]);
await show(readAddress());
setTimeout(poll, POLL_MS);
