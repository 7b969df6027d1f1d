// The controls and what they govern are both drawn from one state. It is kept in the browser's history,
// which holds it through Back and reloading for files too. The browser's own refilling of controls is off.
const PAGE_ROWS = 100;
const sorters = [...document.querySelectorAll("#table th button")];
const headings = sorters.map((button) => button.textContent);
const groupings = [...(byId("grouping")?.options ?? [])].map((option) => option.value);
const periods = [...byId("period").options].map((option) => option.value);
const state = { search: "", onlyNew: false, period: "", sorted: null, sign: 1, grouping: null, shown: PAGE_ROWS, scrolled: 0, ...history.state };

function remember(changes) {
  history.replaceState(Object.assign(state, changes), "");
}

// A later run may have rewritten the page since the state was kept, so columns are remembered by name.
function draw() {
  const column = headings.includes(state.sorted) ? headings.indexOf(state.sorted) : null;
  const grouping = Math.max(groupings.indexOf(state.grouping), 0);
  const period = periods.includes(state.period) ? state.period : "";
  if (byId("search").value !== state.search) byId("search").value = state.search;
  byId("only-new").checked = state.onlyNew;
  byId("period").value = period;
  sorters.forEach((button, i) => (button.parentElement.ariaSort = i !== column ? null : state.sign > 0 ? "ascending" : "descending"));
  if (groupings.length) byId("grouping").selectedIndex = grouping;
  document.querySelectorAll(".grouping").forEach((charts, i) => (charts.hidden = i !== grouping));
  drawTable({ ...state, column, period });
  byId("rows").scrollTop = state.scrolled;
}

function change(changes) {
  remember({ shown: PAGE_ROWS, scrolled: 0, ...changes });
  draw();
}

byId("search").oninput = ({ target }) => change({ search: target.value });
byId("only-new").onchange = ({ target }) => change({ onlyNew: target.checked });
byId("period").onchange = ({ target }) => change({ period: target.value });
byId("grouping")?.addEventListener("change", ({ target }) => change({ grouping: target.value }));
byId("more").onclick = () => change({ shown: state.shown + 5 * PAGE_ROWS, scrolled: byId("rows").scrollTop });
byId("table").tBodies[0].onclick = () => remember({ scrolled: byId("rows").scrollTop });
sorters.forEach((button, i) => {
  button.onclick = () => change({ sorted: headings[i], sign: state.sorted === headings[i] ? -state.sign : 1 });
});
for (const button of document.querySelectorAll("[data-period]")) {
  button.onclick = () => {
    change({ period: button.dataset.period, search: "", onlyNew: false });
    byId("slides").scrollIntoView();
    byId("period").focus();
  };
}
// A link within the page makes another entry in the history, which needs the state too.
addEventListener("popstate", () => remember({}));
// Some browsers keep the page for Back, but empty its controls.
addEventListener("pageshow", ({ persisted }) => persisted && draw());
draw();
