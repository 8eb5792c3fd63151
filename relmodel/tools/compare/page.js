"use strict";
const [find, show, count, matrix] = ["find", "show", "count", "matrix"].map((id) =>
  document.getElementById(id),
);
const tests = Array.from(matrix.tBodies, (body) => ({
  body,
  text: Array.from(body.rows[0].cells, (cell) => cell.textContent.toLowerCase()).join(" "),
}));

function filter() {
  const words = find.value.toLowerCase().split(/\s+/);
  for (const { body, text } of tests) {
    body.hidden = !(body.classList.contains(show.value) && words.every((x) => text.includes(x)));
  }
  count.value = `${tests.filter(({ body }) => !body.hidden).length} of ${tests.length} tests`;
}

find.addEventListener("input", filter);
show.addEventListener("input", filter);
matrix.addEventListener("click", ({ target }) => {
  if (target.matches("button")) {
    const details = target.closest("tbody").rows[1];
    details.hidden = !details.hidden;
    target.setAttribute("aria-expanded", !details.hidden);
  }
});
filter();
