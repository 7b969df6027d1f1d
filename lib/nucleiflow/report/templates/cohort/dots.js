// Tab stops once in each chart, and the arrow keys go from dot to dot.
for (const chart of document.querySelectorAll(".chart")) {
  const links = [...chart.querySelectorAll("a:not([data-slides])")];
  chart.querySelectorAll("a").forEach((link) => (link.tabIndex = link === links[0] ? 0 : -1));
  chart.onkeydown = (event) => {
    const step = { ArrowLeft: -1, ArrowRight: 1 }[event.key];
    if (step && !event.altKey && !event.metaKey) links[links.indexOf(event.target) + step]?.focus();
  };
}

// Thousands of dots share one path, whose link follows the dot that is nearest the pointer.
for (const link of document.querySelectorAll(".chart [data-slides]")) {
  link.onpointermove = link.onpointerdown = ({ clientX, clientY }) => {
    const path = link.firstElementChild;
    const pointer = new DOMPoint(clientX, clientY).matrixTransform(path.getScreenCTM().inverse());
    const distances = [...path.getAttribute("d").matchAll(/M (\S+) (\S+)/g)].map(([, x, y]) => Math.hypot(x - pointer.x, y - pointer.y));
    const nearest = distances.reduce((best, distance, i) => (distance < distances[best] ? i : best), 0);
    const address = `slides/${link.dataset.slides.split("/")[nearest]}/report.html`;
    link.setAttribute("href", address);
    link.querySelector("title").textContent = slides.find((slide) => slide.link === address).name;
  };
}
