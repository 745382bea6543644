// Sorts a table by the clicked column: numbers by value, and blanks last either way.
for (const heading of document.querySelectorAll(".sortable th")) {
  heading.addEventListener("click", () => {
    const body = heading.closest("table").tBodies[0];
    const sign = heading.ariaSort === "ascending" ? -1 : 1;
    for (const other of heading.parentElement.children) other.ariaSort = null;
    heading.ariaSort = sign > 0 ? "ascending" : "descending";
    const key = (row) => {
      const cell = row.cells[heading.cellIndex];
      return cell.dataset.value ?? cell.textContent;
    };
    const compare = (a, b) =>
      (a === "") - (b === "") || sign * (isNaN(a - b) ? a.localeCompare(b, "en", { numeric: true }) : a - b);
    body.append(...[...body.rows].sort((a, b) => compare(key(a), key(b))));
  });
}
