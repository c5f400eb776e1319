// Sorts tables, folds the call tree and zooms flame graphs. The page is whole without it.

/** @typedef {{row: HTMLTableRowElement, callees: Call[]}} Call */

/** @type {(element: HTMLElement, name: string) => string} */
const variable = (element, name) => element.style.getPropertyValue(name);

/**
 * Nests rows by their depth. In a flat table, all of them are roots.
 * @param {HTMLTableRowElement[]} rows
 */
function nest(rows) {
  /** @type {Call[][]} */
  const levels = [[]];
  for (const row of rows) {
    const depth = Number(variable(row, "--depth"));
    /** @type {Call} */
    const call = { row, callees: [] };
    levels[depth].push(call);
    levels[depth + 1] = call.callees;
  }
  return levels[0];
}

/**
 * Lays out the rows depth first, hiding those under a folded one.
 * @param {HTMLElement} body
 * @param {Call[]} calls
 * @param {(a: Call, b: Call) => number} order
 */
function show(body, calls, order, hidden = false) {
  for (const { row, callees } of calls.sort(order)) {
    row.hidden = hidden;
    body.append(row);
    const folded = row.querySelector("button")?.ariaExpanded === "false";
    show(body, callees, order, hidden || folded);
  }
}

for (const table of document.querySelectorAll("table")) {
  const body = table.tBodies[0];
  const rows = [...body.rows];
  const roots = nest(rows);
  const headings = [...table.querySelectorAll("th")];
  /** @type {(a: Call, b: Call) => number} */
  let order = () => 0;

  headings.forEach((heading, column) => {
    const isText = heading.classList.contains("text");
    heading.addEventListener("click", () => {
      const ascending = heading.ariaSort ? heading.ariaSort === "descending" : isText;
      for (const other of headings) other.ariaSort = null;
      heading.ariaSort = ascending ? "ascending" : "descending";
      order = (a, b) => {
        const [x, y] = (ascending ? [a, b] : [b, a]).map(({ row }) => row.cells[column]);
        if (!isText) return Number(x.title) - Number(y.title);
        return String(x.textContent).localeCompare(String(y.textContent), "en", { numeric: true });
      };
      show(body, roots, order);
    });
  });

  rows.forEach((row, index) => {
    const next = rows[index + 1];
    if (!next || Number(variable(next, "--depth")) <= Number(variable(row, "--depth"))) return;
    const toggle = document.createElement("button");
    toggle.ariaLabel = "callees";
    toggle.ariaExpanded = "true";
    toggle.addEventListener("click", () => {
      toggle.ariaExpanded = String(toggle.ariaExpanded === "false");
      show(body, roots, order);
      toggle.focus();
    });
    row.cells[0].prepend(toggle);
  });
}

// The tracks of a step zoom together.
for (const picture of document.querySelectorAll(".zoom, section > .flame")) {
  picture.addEventListener("click", ({ target }) => {
    if (!(picture instanceof HTMLElement && target instanceof HTMLButtonElement)) return;
    picture.style.setProperty("--from", variable(target, "--left"));
    picture.style.setProperty("--span", variable(target, "--width"));
  });
}
