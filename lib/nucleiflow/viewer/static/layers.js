// The slide's picture and the maps over it, with their switches.

import { slideUrl } from "./api.js";
import { classesFor } from "./classes.js";
import { byId, element, refill, swatch } from "./dom.js";
import { Shapes } from "./shapes.js";
import { state, toggle, watch } from "./state.js";
import { notice } from "./status.js";
import { TileLayer, pyramid, readPicture } from "./tiles.js";

const REGION_COLOUR = [0, 40, 130];
const LEARNT_ALPHA = 110;
const LEARNT_UP_TO_UM = 4; // Classifying takes about a second for every three square millimetres.

const [image, learnt, maps] = [new TileLayer(), new TileLayer(), new TileLayer()];
const regions = new Shapes({ line_width: 2.5, fill_alpha: 0 });

const isOn = (name) => state.layers.includes(name);
const showsLearnt = () => isOn("learnt") && state.about.learnt.length > 0;

function showImage() {
  const { scan_fault, finest_um, tile_px } = state.about;
  notice("scan", scan_fault && `${scan_fault} The results are shown without the slide.`);
  image.show(
    scan_fault
      ? null
      : {
          ...pyramid(),
          levelAt: (scale) => Math.max(Math.floor(Math.log2(scale / devicePixelRatio / finest_um) + 0.3), 0),
          url: (...place) => slideUrl(`image/${place.join("/")}`),
          read: readPicture(tile_px),
          isOpaque: true,
        },
  );
}

function showMaps() {
  const { about } = state;
  const layer = [...about.layers.filter((one) => !one.is_empty).map((one) => one.name), "classes"].filter(
    isOn,
  );
  const url = (...place) => slideUrl(`layers/${place.join("/")}`, { layer });
  maps.show(layer.length ? { ...pyramid(), url, read: readPicture() } : null);
  const named = about.regions.map((one) => ({ ...one, colour: REGION_COLOUR, label: one.name }));
  regions.show(isOn("regions") ? named : []);
}

/** The name and colour of each learnt class. Those that are marked have the colours of their marks. */
function learntClasses() {
  const marked = new Map(classesFor("tissue"));
  return state.about.learnt.map(([name, colour]) => [name, marked.get(name) ?? colour]);
}

async function readLearnt(response) {
  const [codes, classes] = [new Uint8Array(await response.arrayBuffer()), learntClasses()];
  const side = Math.sqrt(codes.length);
  const pixels = new ImageData(side, side);
  codes.forEach(
    (code, square) => code && pixels.data.set([...classes[code - 1][1], LEARNT_ALPHA], 4 * square),
  );
  const picture = await createImageBitmap(pixels);
  return () => ({ picture, side });
}

let learntVersion;

function showLearnt() {
  const version = showsLearnt() && state.about.version;
  if (version === learntVersion) return;
  learntVersion = version;
  const source = {
    levelAt: (scale) => (scale <= LEARNT_UP_TO_UM ? 0 : null),
    sideUm: () => state.about.learnt_tile_um,
    url: (...place) => slideUrl(`learnt/${place.join("/")}`),
    read: readLearnt,
    isCostly: true,
  };
  learnt.show(version ? source : null);
}

/** The name and colour of each tissue class that is shown. */
function classKey() {
  return [...(isOn("classes") ? state.about.classes : []), ...(showsLearnt() ? learntClasses() : [])];
}

/** The same, with the other maps that are shown. */
export function layerKey() {
  const shown = state.about.layers.filter((one) => isOn(one.name) && !one.is_empty);
  return [...shown.map((one) => [one.label, one.colour]), ...classKey()];
}

function listSwitches() {
  const { about } = state;
  const layers = [
    ...about.layers,
    { name: "regions", label: "Regions", colour: REGION_COLOUR, is_empty: !about.regions.length },
    { name: "classes", label: "Tissue classes", is_empty: !about.classes.length },
    ...(about.learnt.length ? [{ name: "learnt", label: "Learnt classes" }] : []),
    { name: "marks", label: "My marks" },
  ];
  const switches = layers.map(({ name, label, colour, is_empty }) => {
    const box = element("input", { type: "checkbox", checked: isOn(name) && !is_empty, disabled: is_empty });
    box.onchange = () => toggle("layers", name, box.checked);
    return element(
      "label",
      { title: is_empty ? "This slide has none" : "" },
      box,
      colour ? swatch(colour) : "",
      label,
    );
  });
  refill(byId("layers"), switches);
  byId("class-key").replaceChildren(
    ...classKey().map(([name, colour]) => element("span", {}, swatch(colour), name)),
  );
  byId("layers-note").textContent = [
    about.layers.length ? "" : "These results have lost their maps of tissue, ink, blur and folds.",
    about.is_blanked && !about.scan_fault
      ? "Away from tissue the scan is blanked, since it may hold a label. To see it all, start with --whole-scan."
      : "",
  ]
    .join(" ")
    .trim();
}

watch(["about"], showImage);
for (const show of [showMaps, showLearnt, listSwitches]) watch(["about", "layers"], show);
watch(["about", "layers", "scale"], () => {
  notice(
    "learnt",
    showsLearnt() && state.scale > LEARNT_UP_TO_UM && "Zoom in to see the learnt tissue classes.",
  );
});
