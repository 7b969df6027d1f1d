// Draws the table of slides.
const byId = (id) => document.getElementById(id);
const collator = new Intl.Collator("en", { numeric: true });
const whole = new Intl.NumberFormat("en", { maximumFractionDigits: 0, roundingMode: "halfEven" });
const precise = new Intl.NumberFormat("en", { minimumSignificantDigits: 3, maximumSignificantDigits: 3, roundingMode: "halfEven" });

slides.forEach((slide, rank) => {
  slide.keys = [slide.name, rank, ...slide.ranks, ...slide.numbers];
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

function isIn(slide, period) {
  const [stain, start, end] = period.split(" ");
  return slide.place?.[0] === stain && slide.place[1] >= start && slide.place[1] < end;
}

// Only `shown` rows are ever in the document, which keeps thousands of slides quick.
function drawTable({ search, onlyNew, period, column, sign, shown }) {
  const words = search.toLowerCase().split(/\s+/);
  const found = slides.filter((slide) =>
    (slide.new || !onlyNew) && (!period || isIn(slide, period)) && words.every((word) => slide.words.includes(word)));
  if (column !== null) {
    found.sort(({ keys: { [column]: a } }, { keys: { [column]: b } }) =>
      (a === null) - (b === null) || sign * (typeof a === "string" ? collator.compare(a, b) : a - b));
  }
  byId("table").tBodies[0].replaceChildren(...found.slice(0, shown).map(row));
  byId("count").textContent = `${whole.format(found.length)} of ${whole.format(slides.length)} slides`;
  byId("more").hidden = found.length <= shown;
}
