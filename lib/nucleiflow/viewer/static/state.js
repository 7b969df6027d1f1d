// All that the page knows, and who is told when it changes.

/** What the address holds, with the defaults. Places and `scale` (of a screen pixel) are in micrometres. */
export const VIEW = {
  slide: null,
  x: null,
  y: null,
  scale: null,
  colour: null, // a column; "" for none, and null for whichever suits the slide
  hide: [], // classes of that column
  filter: "",
  min: null,
  max: null,
  layers: ["nuclei", "ink", "excluded", "damaged", "regions", "marks"],
  opacity: 1,
  nucleus: null,
};

export const state = {
  ...VIEW,
  about: null, // the slide that is shown
  colouring: null, // see colouring.js
  marks: { regions: [], nuclei: [], tissue: [] },
  markFiles: {}, // for each kind, its file and the marks in it
  unsaved: 0, // edits
  marksVersion: null,
  cohortKey: null,
  sizePx: [1, 1], // of the map
  tool: "look",
};

const watchers = [];

/** Calls `react` after each update of any of `keys`, once there is a slide. */
export function watch(keys, react) {
  watchers.push({ keys, react });
}

export function update(changes) {
  const changed = Object.keys(changes).filter((key) => changes[key] !== state[key]);
  Object.assign(state, changes);
  for (const { keys, react } of state.about ? watchers : []) {
    if (keys.some((key) => changed.includes(key))) react();
  }
}

/** Puts `item` in the list at `key`, or takes it out. */
export function toggle(key, item, isIn = !state[key].includes(item)) {
  if (isIn !== state[key].includes(item)) {
    update({ [key]: isIn ? [...state[key], item] : state[key].filter((other) => other !== item) });
  }
}
