// The range filter, with its histogram.

import { choice } from "./colouring.js";
import { byId, element, number, onDrag } from "./dom.js";
import { listColumns } from "./legend.js";
import { state, update, watch } from "./state.js";

const [histogram, least, greatest] = ["histogram", "min", "max"].map(byId);

const valueOf = (input) => (Number.isFinite(input.valueAsNumber) ? input.valueAsNumber : null);
const applyRange = () => update({ min: valueOf(least), max: valueOf(greatest) });

function drawHistogram() {
  const found = state.colouring?.legend.filter;
  byId("range").hidden = !found;
  if (!found) return;
  const { low, high, histogram: counts } = found;
  const [tallest, step] = [Math.max(...counts, 1), (high - low) / counts.length];
  const bars = counts.map((count, bin) => {
    const isOut =
      low + (bin + 1) * step < (valueOf(least) ?? low) || low + bin * step > (valueOf(greatest) ?? high);
    return element("i", { className: isOut ? "out" : "", style: `height: ${(100 * count) / tallest}%` });
  });
  histogram.replaceChildren(...bars);
  [least.placeholder, greatest.placeholder] = [`from ${number(low, 3)}`, `to ${number(high, 3)}`];
}

// The outer bars also hold all that lies beyond them, so a drag that reaches one leaves that end open.
onDrag(histogram, (event, first) => {
  const { low, high, histogram: counts } = state.colouring.legend.filter;
  const box = histogram.getBoundingClientRect();
  const shares = [first, event].map((one) => (one.clientX - box.left) / box.width).sort((a, b) => a - b);
  const [from, to] = shares.map((share) => +(low + share * (high - low)).toPrecision(3));
  const isClick = shares[1] - shares[0] < 0.01;
  least.value = isClick || shares[0] < 1 / counts.length ? "" : from;
  greatest.value = isClick || shares[1] > 1 - 1 / counts.length ? "" : to;
  drawHistogram();
});
histogram.onpointerup = least.onchange = greatest.onchange = applyRange;
byId("clear-range").onclick = () => update({ min: null, max: null });
byId("filter").onchange = ({ target }) => update({ filter: target.value, min: null, max: null });

watch(["about"], () => listColumns(byId("filter"), (column) => !column.has_classes, "Nothing"));
watch(["about", "filter", "min", "max"], () => {
  byId("filter").value = choice().filter;
  [least.value, greatest.value] = [state.min, state.max];
});
watch(["colouring"], drawHistogram);
