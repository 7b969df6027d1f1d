// A layer of tiles. Bokeh's own is made for maps of the Earth: it snaps the zoom, and never forgets a tile.

import { request } from "./api.js";
import { bounds, plot, repaint } from "./map.js";
import { state, watch } from "./state.js";
import { notice, setLoading } from "./status.js";

const TILES_KEPT = 96;
const RETRY_MS = 2000;
const REST_MS = 120;

const { Renderer, RendererView } = Bokeh.require("models/renderers/renderer");

class TileLayerView extends RendererView {
  _paint(context) {
    this.model.paint(context);
  }
}

let restTimer = null; // set while the zoom is changing
watch(["scale"], () => {
  clearTimeout(restTimer);
  restTimer = setTimeout(() => ((restTimer = null), repaint()), REST_MS);
});

/**
 * Its source has:
 *   levelAt(scale)      the level to show, or null for none
 *   sideUm(level)       the side of a tile
 *   url(level, column, row)
 *   read(response, level)   a promise of a function from a tile's side in pixels to {picture, side}
 *   isOpaque, isBlocky  whether a coarser tile may stand in beneath others; whether pixels stay square
 */
export class TileLayer extends Renderer {
  static __name__ = "TileLayer";
  static {
    this.prototype.default_view = TileLayerView;
  }

  #source = null;
  #slide = null;
  #tiles = new Map(); // the longest unused first
  #standIns = []; // the last complete view
  opacity = 1;

  constructor() {
    super({ level: "image" });
    plot.renderers = [...plot.renderers, this];
    watch(["x", "y", "scale"], () => setLoading(this, true));
  }

  show(source) {
    for (const tile of this.#tiles.values()) tile.request.abort();
    if (this.#slide !== state.about.name) this.#standIns = [];
    [this.#source, this.#slide, this.#tiles] = [source, state.about.name, new Map()];
    setLoading(this, true);
    repaint();
  }

  paint(context) {
    const level = this.#source?.levelAt(state.scale) ?? null;
    const wanted = level === null ? [] : this.#inView(level);
    const missing = wanted.filter((tile) => !tile.draw);
    context.resetTransform();
    context.globalAlpha = this.opacity;
    context.imageSmoothingEnabled = !this.#source?.isBlocky;
    for (const tile of missing) this.#standInFor(tile, context);
    const areSharp = wanted.filter((tile) => tile.draw).map((tile) => this.#paintTile(tile, context, !restTimer));
    if (!missing.length) this.#standIns = wanted;
    this.#forgetAllBut(wanted);
    notice(this, missing.find((tile) => tile.fault)?.fault);
    setLoading(this, missing.some((tile) => !tile.fault) || areSharp.includes(false));
  }

  /** The tiles in view. Those that are new are asked for, from the centre outwards. */
  #inView(level) {
    const side = this.#source.sideUm(level);
    const [left, top, right, bottom] = bounds();
    const [width, height] = state.about.size_um;
    const places = [];
    for (let row = Math.max(Math.floor(top / side), 0); row * side < Math.min(bottom, height) - 1e-6; row++) {
      for (let column = Math.max(Math.floor(left / side), 0); column * side < Math.min(right, width) - 1e-6; column++) {
        places.push({ level, column, row, side });
      }
    }
    const distance = ({ column, row }) => Math.hypot((column + 0.5) * side - state.x, (row + 0.5) * side - state.y);
    return places.sort((a, b) => distance(a) - distance(b)).map((place) => this.#use(place));
  }

  #use(place) {
    const key = [place.level, place.column, place.row].join();
    const tile = this.#tiles.get(key) ?? this.#load({ ...place, request: new AbortController() });
    this.#tiles.delete(key);
    this.#tiles.set(key, tile);
    return tile;
  }

  #load(tile) {
    const { signal } = tile.request;
    const source = this.#source;
    request(source.url(tile.level, tile.column, tile.row), { signal })
      .then((response) => source.read(response, tile.level))
      .then((draw) => (tile.draw = draw))
      .catch((error) => {
        tile.fault = error.message;
        if (error.status !== 400) setTimeout(() => signal.aborted || this.#load(tile), RETRY_MS);
      })
      .then(repaint);
    return tile;
  }

  #forgetAllBut(wanted) {
    for (const [key, tile] of this.#tiles) {
      if (wanted.includes(tile) || this.#standIns.includes(tile)) continue;
      tile.drawn = null;
      if (!tile.draw || this.#tiles.size > TILES_KEPT) {
        tile.request.abort();
        this.#tiles.delete(key);
      }
    }
  }

  #standInFor(tile, context) {
    const above = (up) => this.#tiles.get([tile.level + up, tile.column >> up, tile.row >> up].join());
    const coarser = this.#source.isOpaque ? [1, 2, 3, 4, 5, 6, 7, 8].map(above).filter((one) => one?.draw) : [];
    context.save();
    context.beginPath();
    context.rect(...onScreen(tile));
    context.clip();
    for (const other of [...coarser.slice(0, 1), ...this.#standIns]) this.#paintTile(other, context, false);
    context.restore();
  }

  /** Returns whether it was drawn for this very zoom. Drawing again waits until `mayRedraw`. */
  #paintTile(tile, context, mayRedraw) {
    const sidePx = Math.ceil((tile.side / state.scale) * devicePixelRatio);
    if (!tile.drawn || (mayRedraw && tile.drawnPx !== sidePx)) [tile.drawn, tile.drawnPx] = [tile.draw(sidePx), sidePx];
    const { picture, side } = tile.drawn;
    const [x, y, width, height] = onScreen(tile);
    context.drawImage(picture, x, y, (width * picture.width) / side, (height * picture.height) / side);
    return tile.drawnPx === sidePx;
  }
}

/** A tile's x, y, width and height in whole pixels of the canvas, so that no seam shows. */
function onScreen({ column, row, side }) {
  const [left, top] = bounds();
  const px = (index, start) => Math.round(((index * side - start) / state.scale) * devicePixelRatio);
  const [x, y] = [px(column, left), px(row, top)];
  return [x, y, px(column + 1, left) - x, px(row + 1, top) - y];
}

/** The parts of a source that all layers on the slide's own pyramid share. */
export function pyramid() {
  const { finest_um, tile_px } = state.about;
  return {
    levelAt: (scale) => Math.round(Math.log2(scale / finest_um)),
    sideUm: (level) => tile_px * finest_um * 2 ** level,
  };
}

/** A source's `read` for pictures. A whole tile is `side` pixels wide; one at the slide's edge may be cut. */
export const readPicture = (side) => async (response) => {
  const picture = await createImageBitmap(await response.blob());
  return () => ({ picture, side: side ?? picture.width });
};
