// Small helpers for the page. Users' text goes in only as text, never as markup.

export const byId = (id) => document.getElementById(id);

export function element(tag, properties = {}, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

export const css = (colour) => `rgb(${colour.join(",")})`;

export const swatch = (colour) => element("i", { className: "swatch", style: `background: ${css(colour)}` });

export const number = (value, digits = 4) =>
  value.toLocaleString(
    "en",
    Math.abs(value) >= 1000 ? { maximumFractionDigits: 0 } : { maximumSignificantDigits: digits },
  );

/** Replaces the children of `parent`, and keeps the keyboard's place among its controls. */
export function refill(parent, children) {
  const controls = () => [...parent.querySelectorAll("input, button")];
  const focused = controls().indexOf(document.activeElement);
  parent.replaceChildren(...children);
  controls()[focused]?.focus();
}

/** Calls `move` with each pointer event of a drag that starts on `target`, and with the first. */
export function onDrag(target, move) {
  target.onpointerdown = (first) => {
    target.setPointerCapture(first.pointerId);
    target.onpointermove = (event) => move(event, first);
    target.onlostpointercapture = () => (target.onpointermove = null);
    move(first, first);
  };
}
