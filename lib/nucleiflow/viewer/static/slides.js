// Which slide is shown, and keeping up with a run that is still going.

import { remember } from "./address.js";
import { getQuietly, latestOnly, slideUrl } from "./api.js";
import { byId, element, number } from "./dom.js";
import { goToNucleus } from "./jumps.js";
import { fitting, limited } from "./map.js";
import { state, update, watch } from "./state.js";
import { notice, setLoading } from "./status.js";

const NO_RESULTS = "No slide has results yet. They appear here as the run finishes them.";
const LINKED_SCALE_UM = 0.35; // for an address that gives only a place

const getAbout = latestOnly();
let names = []; // of the slides that have results
let listVersion = "";
let isOpening = false;
let wanted = null; // the view that is asked for, until its slide can be shown

/** Shows a `view`, as the address has it. What it leaves out stays as it is. */
export async function show(view, isStale = false) {
  wanted = view;
  const slide = view.slide ?? names[0];
  if (slide === undefined) return notice("slide", NO_RESULTS);
  setLoading("slide", (isOpening = true));
  try {
    const isOpen = slide === state.about?.name && !isStale;
    const about = isOpen ? state.about : await getAbout(slideUrl("about", {}, slide));
    if (wanted !== view) return;
    const { x, y, scale } = { ...state, ...view };
    const hasPlace = x !== null && y !== null;
    const camera = hasPlace ? { x, y, scale: scale ?? LINKED_SCALE_UM } : fitting(about.extent_um);
    wanted = null;
    update({ ...view, ...limited(camera, about), slide, about, ...(isOpen ? {} : { colouring: null }) });
    notice("slide", "");
    if (view.nucleus && !hasPlace) await goToNucleus(view.nucleus).catch(() => {}); // Its card says why not.
  } catch (error) {
    notice("slide", error.message);
  }
  setLoading("slide", (isOpening = false));
}

function choose(slide) {
  if (slide === undefined) return;
  remember();
  show({ slide, x: null, y: null, nucleus: null });
}

export async function listSlides() {
  const cohort = await getQuietly(`api/cohort?known=${listVersion}`);
  if (!cohort) return;
  const { name, key, slides } = cohort;
  listVersion = cohort.version;
  names = slides.filter((slide) => slide.has_results).map((slide) => slide.name);
  byId("cohort").textContent = name;
  update({ cohortKey: key });
  const option = ({ name, has_results, has_failed }) => {
    const text = has_results ? name : `${name} (${has_failed ? "failed" : "waiting"})`;
    return element("option", { value: name, disabled: !has_results }, text);
  };
  byId("slide").replaceChildren(...slides.map(option));
  if (state.about) describeSlide();
  else byId("slide").selectedIndex = -1;
}

/** Picks up new slides, new results for this one, and marks from other tabs. */
export async function refresh() {
  await listSlides();
  if (wanted && !isOpening) await show(wanted, true);
  if (!state.about) return;
  const { about } = state;
  const versions = await getQuietly(slideUrl("version"));
  if (about !== state.about) return;
  if (versions.slide !== about.version && !wanted) await show({ slide: about.name, nucleus: null }, true);
  update({ marksVersion: versions.marks });
}

function describeSlide() {
  const { name, summary } = state.about;
  const facts = [
    `${number(summary.nuclei)} nuclei in ${number(summary.tissue_mm2, 3)} mm²`,
    summary.positive_percent !== null && `${summary.positive_percent}% positive`,
    summary.flags.length && `flagged: ${summary.flags.join(", ").replaceAll("_", " ")}`,
  ];
  for (const part of document.querySelectorAll("[inert]")) part.inert = false;
  document.title = `${name} – nucleiflow`;
  byId("slide").value = name;
  byId("summary").textContent = byId("summary").title = facts.filter(Boolean).join(" · ");
  byId("slide-report").href = `slides/${encodeURIComponent(name)}/report.html`;
  byId("previous").disabled = name === names[0];
  byId("next").disabled = name === names.at(-1);
}

const beside = (by) => () => choose(names[names.indexOf(wanted?.slide ?? state.slide) + by]);

byId("slide").onchange = ({ target }) => choose(target.value);
byId("previous").onclick = beside(-1);
byId("next").onclick = beside(1);
watch(["about"], describeSlide);
