// Only a page of rows is ever in the document, which keeps thousands of slides quick.
const PAGE_ROWS = 100;
const byId = (id) => document.getElementById(id);
const collator = new Intl.Collator("en", { numeric: true });
const whole = new Intl.NumberFormat("en", { maximumFractionDigits: 0, roundingMode: "halfEven" });
const precise = new Intl.NumberFormat("en", { minimumSignificantDigits: 3, maximumSignificantDigits: 3, roundingMode: "halfEven" });
let shown = PAGE_ROWS;

slides.forEach((slide, rank) => {
  slide.keys = [slide.name, rank, ...slide.texts, ...slide.numbers];
  slide.words = [slide.name, slide.state, ...slide.notes, ...slide.texts].join("\n").toLowerCase();
});

// Children are nodes or plain text, so nothing that a user typed is read as markup.
function element(tag, properties, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children.filter(Boolean));
  return made;
}

function format(value) {
  return value === null ? "–" : (Math.abs(value) < 100 ? precise : whole).format(value);
}

function shareBar(shares) {
  const parts = classes.map(([name, colour], i) =>
    element("i", { title: `${name}: ${format(shares[i])}%`, style: `flex: ${shares[i] ?? 0}; background: ${colour}` }));
  return element("td", {}, element("span", { className: "shares" }, ...parts));
}

function row(slide) {
  const picture = slide.thumbnail && element("img", { src: slide.thumbnail, alt: "" });
  return element("tr", {},
    element("td", {}, element("span", { className: "thumbnail" }, picture)),
    element("td", { className: "name" },
      slide.link ? element("a", { href: slide.link }, slide.name) : slide.name,
      slide.new && element("span", { className: "badge" }, "new"),
      element("p", { className: "muted" }, slide.notes.join(" "))),
    element("td", {}, element("span", { className: `badge ${slide.state}` }, slide.state)),
    ...slide.texts.map((text) => element("td", {}, text)),
    ...slide.numbers.map((value) => element("td", { className: "number" }, format(value))),
    classes.length && shareBar(slide.shares));
}

function draw() {
  const words = byId("search").value.toLowerCase().split(/\s+/);
  const onlyNew = byId("only-new").checked;
  const found = slides.filter((slide) => (slide.new || !onlyNew) && words.every((word) => slide.words.includes(word)));
  byId("table").tBodies[0].replaceChildren(...found.slice(0, shown).map(row));
  byId("count").textContent = `${whole.format(found.length)} of ${whole.format(slides.length)} slides`;
  byId("more").hidden = found.length <= shown;
}

function sortBy(column, heading) {
  const sign = heading.ariaSort === "ascending" ? -1 : 1;
  for (const other of heading.parentElement.cells) other.ariaSort = null;
  heading.ariaSort = sign > 0 ? "ascending" : "descending";
  slides.sort(({ keys: { [column]: a } }, { keys: { [column]: b } }) =>
    (a === null) - (b === null) || sign * (typeof a === "string" ? collator.compare(a, b) : a - b));
  draw();
}

document.querySelectorAll("#table th button").forEach((button, column) => {
  button.onclick = () => sortBy(column, button.parentElement);
});
byId("search").oninput = byId("only-new").onchange = () => {
  shown = PAGE_ROWS;
  draw();
};
byId("more").onclick = () => {
  shown += 5 * PAGE_ROWS;
  draw();
};
byId("grouping")?.addEventListener("change", ({ target }) => {
  document.querySelectorAll(".grouping").forEach((charts, i) => (charts.hidden = i !== target.selectedIndex));
});
draw();
