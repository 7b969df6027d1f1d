// The view, kept in the address after the #. The token is taken out, so the address can be sent on.

import { VIEW, state, watch } from "./state.js";

const NUMBERS = ["x", "y", "scale", "min", "max", "opacity", "nucleus"];
const WRITE_DELAY_MS = 120; // Browsers limit how often an address may change.

let timer;

export function readAddress() {
  clearTimeout(timer);
  const stated = new URLSearchParams(location.hash.slice(1));
  const view = { ...VIEW, hide: stated.getAll("hide") };
  for (const key of ["slide", "colour", "filter"]) view[key] = stated.get(key) ?? VIEW[key];
  for (const key of NUMBERS) {
    if (Number.isFinite(parseFloat(stated.get(key)))) view[key] = parseFloat(stated.get(key));
  }
  if (stated.has("layers")) view.layers = stated.get("layers").split(",").filter(Boolean);
  return view;
}

function address() {
  const rounded = { x: +state.x.toFixed(2), y: +state.y.toFixed(2), scale: +state.scale.toPrecision(5) };
  const pairs = Object.entries(VIEW).flatMap(([key, usual]) => {
    const value = rounded[key] ?? state[key];
    if (key === "hide") return value.map((name) => [key, name]);
    return String(value) === String(usual) ? [] : [[key, String(value)]];
  });
  return `#${new URLSearchParams(pairs)}`.replaceAll("%2C", ",");
}

/** Makes the present view one that Back returns to. */
export function remember() {
  if (!state.about) return;
  history.replaceState(null, "", address());
  history.pushState(null, "", address());
}

history.replaceState(null, "", location.pathname + location.hash);
watch(Object.keys(VIEW), () => {
  clearTimeout(timer);
  timer = setTimeout(() => history.replaceState(null, "", address()), WRITE_DELAY_MS);
});
