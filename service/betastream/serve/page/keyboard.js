// A table is one stop for the Tab key, and the arrow keys move between its rows.

const linksOf = (body) => [...body.querySelectorAll("a")];

export function keepOneStopPerTable() {
  for (const links of [...document.querySelectorAll("tbody")].map(linksOf)) {
    const stop = links.find((link) => link === document.activeElement) ?? links.find((link) => link.getAttribute("tabindex") === "0");
    for (const link of links) {
      const order = link === (stop ?? links[0]) ? "0" : "-1";
      if (link.getAttribute("tabindex") !== order) link.setAttribute("tabindex", order);
    }
  }
}

export function listenToKeys() {
  addEventListener("focusin", keepOneStopPerTable);
  addEventListener("keydown", (event) => {
    if (event.key === "/" && !event.target.matches("input, select")) {
      event.preventDefault();
      document.getElementById("search")?.focus();
    }
    const body = event.target.closest("tbody");
    if (!body) return;
    const links = linksOf(body);
    const position = links.indexOf(event.target);
    const wanted = { ArrowDown: position + 1, ArrowUp: position - 1, Home: 0, End: links.length - 1 }[event.key];
    if (wanted === undefined) return;
    event.preventDefault();
    links[wanted]?.focus();
  });
}
