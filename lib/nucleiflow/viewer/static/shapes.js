// Areas and points, drawn by Bokeh's glyphs.

import { css } from "./dom.js";
import { plot } from "./map.js";

const field = (name) => ({ field: name });

/** The polygons of a GeoJSON `geometry`, each a list of rings. */
export const polygonsOf = ({ type, coordinates }) => (type === "Polygon" ? [coordinates] : coordinates);

export function boxOf(geometry) {
  const box = [Infinity, Infinity, -Infinity, -Infinity];
  for (const [x, y] of polygonsOf(geometry).flat(2)) {
    box.splice(0, 4, Math.min(box[0], x), Math.min(box[1], y), Math.max(box[2], x), Math.max(box[3], y));
  }
  return box;
}

/** Whether the area `geometry` holds the place `[x, y]`. */
export function holds(geometry, [x, y]) {
  let isInside = false;
  for (const ring of polygonsOf(geometry).flat()) {
    ring.forEach(([x1, y1], index) => {
      const [x0, y0] = ring.at(index - 1);
      if (y0 > y !== y1 > y && x < x0 + ((y - y0) * (x1 - x0)) / (y1 - y0)) isInside = !isInside;
    });
  }
  return isInside;
}

export const polygon = (points) => ({ type: "Polygon", coordinates: [[...points, points[0]]] });

export class Shapes {
  #areas = new Bokeh.ColumnDataSource({ data: { xs: [], ys: [], colour: [] } });
  #points = new Bokeh.ColumnDataSource({ data: { x: [], y: [], colour: [] } });
  #labels = new Bokeh.ColumnDataSource({ data: { x: [], y: [], text: [] } });

  /** `areaStyle` and `pointStyle` are properties of Bokeh's MultiPolygons and Scatter. */
  constructor(areaStyle, pointStyle = {}) {
    const [xs, ys, x, y, colour] = ["xs", "ys", "x", "y", "colour"].map(field);
    const line_width = areaStyle.line_width + 2;
    plot.multi_polygons({
      xs,
      ys,
      source: this.#areas,
      fill_color: null,
      line_color: "#0008",
      line_width,
      line_join: "round",
    });
    plot.multi_polygons({ xs, ys, source: this.#areas, color: colour, line_join: "round", ...areaStyle });
    plot.scatter({
      x,
      y,
      source: this.#points,
      fill_color: colour,
      line_color: "white",
      line_width: 2,
      ...pointStyle,
    });
    plot.text({
      x,
      y,
      text: field("text"),
      source: this.#labels,
      anchor: "bottom_center",
      y_offset: -4,
      padding: { x: 5, y: 0 },
      border_radius: 4,
      text_font_size: "12px",
      text_line_height: 1,
      text_color: "white",
      background_fill_color: "#000a",
    });
  }

  /** Each of `shapes` has a GeoJSON `geometry`, a `colour`, and perhaps a `label`. */
  show(shapes) {
    const points = shapes.filter((one) => one.geometry.type === "Point");
    const areas = shapes.filter((one) => one.geometry.type !== "Point");
    const along = (axis) =>
      areas.map((one) =>
        polygonsOf(one.geometry).map((rings) => rings.map((ring) => ring.map((point) => point[axis]))),
      );
    const at = (places) => ({ x: places.map((place) => place[0]), y: places.map((place) => place[1]) });
    const top = (one) =>
      polygonsOf(one.geometry)
        .flat(2)
        .reduce((a, b) => (b[1] < a[1] ? b : a));
    const labelled = areas.filter((one) => one.label);
    this.#areas.data = { xs: along(0), ys: along(1), colour: areas.map((one) => css(one.colour)) };
    this.#points.data = {
      ...at(points.map((one) => one.geometry.coordinates)),
      colour: points.map((one) => css(one.colour)),
    };
    this.#labels.data = { ...at(labelled.map(top)), text: labelled.map((one) => one.label) };
  }
}
