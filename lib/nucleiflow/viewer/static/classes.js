// The classes that marks can have, and which one the present tool gives.

import { state } from "./state.js";

const chosen = {}; // a class's name for each kind of mark

const storageKey = (kind) => `nucleiflow/${state.cohortKey}/classes/${kind}`;
const typedClasses = (kind) => JSON.parse(localStorage.getItem(storageKey(kind))) ?? [];

/** The name and colour of each class on offer: the run's, those that were typed, and any others in use. */
export function classesFor(kind) {
  const inUse = state.marks[kind]
    .filter((mark) => mark.class_name)
    .map((mark) => [mark.class_name, mark.colour]);
  return [...new Map([...state.about.usual_classes[kind], ...typedClasses(kind), ...inUse])];
}

/** What a new mark gets. */
export function chosenClass() {
  const classes = classesFor(state.tool);
  const [class_name, colour] = classes.find(([name]) => name === chosen[state.tool]) ?? classes[0];
  return { class_name, colour };
}

export const chooseClass = (name) => (chosen[state.tool] = name);

/** Chooses the class that was `typed`. A new one gets a free colour, and is offered on every slide. */
export function addClass(typed) {
  const [name, classes] = [typed.normalize().trim().replace(/\s+/g, " "), classesFor(state.tool)];
  const known = classes.find(([other]) => other.toLowerCase() === name.toLowerCase());
  chooseClass(known?.[0] ?? name);
  if (known) return;
  const [palette, used] = [state.about.class_palette, classes.map(([, colour]) => String(colour))];
  const colour =
    palette.find((one) => !used.includes(String(one))) ?? palette[classes.length % palette.length];
  localStorage.setItem(storageKey(state.tool), JSON.stringify([...typedClasses(state.tool), [name, colour]]));
}
