// A layer of tiles. Bokeh's own is made for maps of the Earth: it snaps the zoom, and never forgets a tile.

import { request } from "./api.js";
import { bounds, plot, repaint } from "./map.js";
import { state, watch } from "./state.js";
import { isLoading, notice, setLoading } from "./status.js";

const TILES_KEPT = 96;
const RETRY_MS = 2000;
const REST_MS = 120;
const AHEAD_MS = 15;

const { Renderer, RendererView } = Bokeh.require("models/renderers/renderer");

class TileLayerView extends RendererView {
  _paint(context) {
    this.model.paint(context);
  }
}

let restTimer = null;
const isZooming = () => restTimer !== null;
watch(["scale"], () => {
  clearTimeout(restTimer);
  restTimer = setTimeout(() => ((restTimer = null), repaint()), REST_MS);
});

const keyOf = ({ level, column, row }) => [level, column, row].join();
const sidePx = (tile) => Math.ceil((tile.side / state.scale) * devicePixelRatio);
const isSharp = (tile) => tile.drawn?.forPx === sidePx(tile);
const redraw = (tile) => (tile.drawn = { ...tile.draw(sidePx(tile)), forPx: sidePx(tile) });

/**
 * Its source has:
 *   levelAt(scale)           the level to show, or null for none
 *   sideUm(level)            the side of a tile
 *   url(level, column, row)
 *   read(response, level)    a promise of a function from a tile's side in pixels to {picture, side}
 *   isOpaque                 whether a coarser tile may stand in beneath others
 *   isCostly                 whether to ask only for what is in view
 */
export class TileLayer extends Renderer {
  static __name__ = "TileLayer";
  static {
    this.prototype.default_view = TileLayerView;
  }

  #source = null;
  #slide = null;
  #tiles = new Map(); // the longest unused first
  #inView = [];
  #around = []; // the places of the tiles that a pan would reach next
  #standIns = []; // the last complete view
  #aheadTimer;
  opacity = 1;

  constructor() {
    super({ level: "image" });
    plot.renderers = [...plot.renderers, this];
    watch(["x", "y", "scale"], () => setLoading(this, true));
  }

  show(source) {
    for (const tile of this.#tiles.values()) tile.request.abort();
    if (this.#slide !== state.about.name) this.#standIns = [];
    [this.#source, this.#slide, this.#tiles, this.#around] = [source, state.about.name, new Map(), []];
    setLoading(this, true);
    repaint();
  }

  paint(context) {
    this.#inView = this.#places(0).map((place) => this.#use(place));
    this.#around = this.#source?.isCostly ? [] : this.#places(1);
    const { ready = [], missing = [] } = Object.groupBy(this.#inView, (tile) =>
      tile.draw ? "ready" : "missing",
    );
    context.resetTransform();
    context.globalAlpha = this.opacity;
    for (const tile of missing) this.#standInFor(tile, context);
    for (const tile of ready) {
      if (!isZooming() && !isSharp(tile)) redraw(tile);
      paintTile(tile, context);
    }
    if (!missing.length) this.#standIns = ready;
    this.#forget();
    this.#lookAhead();
    notice(this, missing.find((tile) => tile.fault)?.fault);
    setLoading(this, missing.some((tile) => !tile.fault) || !ready.every(isSharp));
  }

  /** The tiles in view and `margin` more on each side, by rows, since the server reads whole bands. */
  #places(margin) {
    const level = this.#source?.levelAt(state.scale) ?? null;
    if (level === null) return [];
    const side = this.#source.sideUm(level);
    const [left, top, right, bottom] = bounds();
    const indices = (start, stop, size) => {
      const first = Math.max(Math.floor(start / side) - margin, 0);
      const length = Math.min(Math.ceil(stop / side) + margin, Math.ceil(size / side - 1e-6)) - first;
      return Array.from({ length }, (_, index) => first + index);
    };
    const [width, height] = state.about.size_um;
    const outwards = (list, centre) =>
      list.sort((a, b) => Math.abs(a + 0.5 - centre) - Math.abs(b + 0.5 - centre));
    const columns = outwards(indices(left, right, width), state.x / side);
    const rows = outwards(indices(top, bottom, height), state.y / side);
    return rows.flatMap((row) => columns.map((column) => ({ level, column, row, side })));
  }

  #use(place) {
    const tile = this.#tiles.get(keyOf(place)) ?? this.#load({ ...place, request: new AbortController() });
    this.#tiles.delete(keyOf(place));
    this.#tiles.set(keyOf(place), tile);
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
      .then(() => (this.#inView.includes(tile) ? repaint() : this.#lookAhead()));
    return tile;
  }

  /** While nothing else is loading, makes the tiles round the view ready, one at a time. */
  #lookAhead() {
    clearTimeout(this.#aheadTimer);
    if (!this.#around.length) return;
    this.#aheadTimer = setTimeout(() => {
      if (isLoading()) return this.#lookAhead();
      const place = this.#around.find((one) => !this.#isReady(one));
      const tile = place && this.#use(place);
      if (!tile?.draw) return;
      redraw(tile);
      this.#lookAhead();
    }, AHEAD_MS);
  }

  #isReady(place) {
    const tile = this.#tiles.get(keyOf(place));
    return tile && isSharp(tile);
  }

  #forget() {
    const needed = new Set([...this.#inView, ...this.#around, ...this.#standIns].map(keyOf));
    for (const [key, tile] of this.#tiles) {
      if (needed.has(key)) continue;
      tile.drawn = null;
      if (!tile.draw || this.#tiles.size > TILES_KEPT) {
        tile.request.abort();
        this.#tiles.delete(key);
      }
    }
  }

  #standInFor({ level, column, row, side }, context) {
    const above = (up) => this.#tiles.get(keyOf({ level: level + up, column: column >> up, row: row >> up }));
    const coarser = this.#source.isOpaque
      ? [1, 2, 3, 4, 5, 6, 7, 8].map(above).filter((one) => one?.draw)
      : [];
    context.save();
    context.beginPath();
    context.rect(...onScreen({ column, row, side }));
    context.clip();
    for (const other of [...coarser.slice(0, 1), ...this.#standIns]) paintTile(other, context);
    context.restore();
  }
}

function paintTile(tile, context) {
  const { picture, side } = tile.drawn ?? redraw(tile);
  const [x, y, width, height] = onScreen(tile);
  context.drawImage(picture, x, y, (width * picture.width) / side, (height * picture.height) / side);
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
