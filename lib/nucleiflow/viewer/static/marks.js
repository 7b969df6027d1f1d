// The user's marks. Each edit waits in the browser's storage until the server says that it is on the disk.

import { getQuietly, post, slideUrl } from "./api.js";
import { state, update, watch } from "./state.js";
import { flash, notice } from "./status.js";

export const KINDS = ["regions", "nuclei", "tissue"];

let saved = { slide: null, files: {} };
let lastTime = 0;
const histories = new Map(); // for each slide, the edits that would undo and redo

const prefix = () => `nucleiflow/${state.cohortKey}/edit/`;

/** Every tab's unsaved edits, oldest first. */
function outbox() {
  const keys = Object.keys(localStorage).filter((key) => key.startsWith(prefix()));
  return keys.sort().map((key) => ({ key, ...JSON.parse(localStorage.getItem(key)) }));
}

function showMarks() {
  const [waiting, files] = [outbox(), saved.slide === state.about.name ? saved.files : {}];
  const marks = {};
  for (const kind of KINDS) {
    const known = new Map(files[kind]?.marks.map((mark) => [mark.id, mark]));
    for (const { slide, edit } of waiting) {
      if (slide !== state.about.name || edit.kind !== kind) continue;
      for (const id of edit.remove) known.delete(id);
      for (const mark of edit.add) known.set(mark.id, mark);
    }
    marks[kind] = [...known.values()];
  }
  update({ marks, markFiles: files, unsaved: waiting.length });
}

async function send() {
  const [done, stuck] = [[], new Map()];
  for (const { key, slide, edit } of outbox()) {
    if (stuck.has(slide)) continue; // Order matters.
    try {
      await post(slideUrl("marks", {}, slide), edit);
    } catch (error) {
      if (error.status === 422) flash(error.message);
      else stuck.set(slide, error.message);
    }
    if (!stuck.has(slide)) done.push(key);
  }
  const [cause] = stuck.values();
  notice(
    "marks",
    cause && `Some marks are not saved yet. This browser keeps them, and tries again. ${cause}`,
  );
  const slide = state.about.name;
  const files = await getQuietly(slideUrl("marks")).catch(() => null);
  if (files) saved = { slide, files };
  else update({ marksVersion: null }); // The next poll asks again.
  for (const key of done) localStorage.removeItem(key);
  showMarks();
}

/** Sends what is waiting, and fetches what other tabs have saved. One tab does so at a time. */
export const sync = () => navigator.locks.request(prefix(), send);

/** Makes an `edit`, and returns the one that undoes it. */
function perform({ kind, add = [], remove = [] }) {
  const touched = new Set([...remove, ...add.map((mark) => mark.id)]);
  const replaced = state.marks[kind].filter((mark) => touched.has(mark.id));
  lastTime = Math.max(Date.now(), lastTime + 1);
  const entry = { slide: state.about.name, edit: { kind, add, remove } };
  localStorage.setItem(`${prefix()}${lastTime}-${crypto.randomUUID()}`, JSON.stringify(entry));
  showMarks();
  sync();
  return {
    kind,
    add: replaced,
    remove: add.map((mark) => mark.id).filter((id) => !replaced.some((mark) => mark.id === id)),
  };
}

/** The edits of this slide that `undo` and `redo` would make. */
export function steps() {
  if (!histories.has(state.about.name)) histories.set(state.about.name, { undo: [], redo: [] });
  return histories.get(state.about.name);
}

function step(edit, onto) {
  if (edit) steps()[onto].push(perform(edit));
  showMarks();
}

/** An `edit` has a `kind`, marks to `add` or replace, and ids to `remove`. */
export function change(edit) {
  steps().redo = [];
  step(edit, "undo");
}

export const undo = () => step(steps().undo.pop(), "redo");
export const redo = () => step(steps().redo.pop(), "undo");

watch(["about"], showMarks);
watch(["about"], sync);
watch(["marksVersion"], () => state.marksVersion && sync());
addEventListener("beforeunload", (event) => state.unsaved && event.preventDefault());
