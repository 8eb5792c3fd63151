"use strict";
const ROWS_AT_A_TIME = 100;
const [find, show, count, matrix, more, data] = ["find", "show", "count", "matrix", "more", "tests"].map(
  (id) => document.getElementById(id),
);
const tests = JSON.parse(data.textContent);
for (const test of tests) {
  test.kinds.push("all");
  test.words = [test.name, ...test.cells.flatMap((cell) => cell.slice(1))].join(" ").toLowerCase();
}
let matching = [];

// Strings among the children become text, never markup.
function element(tag, properties, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

function section({ heading, text, why, picture }) {
  if (why === undefined) {
    return [...(heading ? [element("h3", {}, heading)] : []), element("pre", {}, text)];
  }
  const src = `data:image/svg+xml;base64,${picture}`;
  const images = picture ? [element("img", { alt: "The execution", src })] : [];
  return [element("div", { className: "why" }, element("pre", {}, why), ...images)];
}

function details(test) {
  const source = element("details", {}, element("summary", {}, "The test"), element("pre", {}, test.source));
  const parts = [element("p", {}, test.file), test.source && source, ...test.sections.flatMap(section)];
  return element("tr", {}, element("td", { colSpan: test.cells.length + 1 }, ...parts));
}

function rows(test) {
  const className = test.kinds.includes("explained") ? "explained" : "";
  const button = element("button", { className, ariaExpanded: false }, test.name);
  const cells = test.cells.map(([colour, result, ...axioms]) =>
    element("td", { className: colour }, `${result} `, ...axioms.map((axiom) => element("b", {}, axiom))),
  );
  const body = element("tbody", {}, element("tr", {}, element("th", {}, button), ...cells));
  button.addEventListener("click", () => {
    const isOpen = body.rows.length > 1;
    isOpen ? body.rows[1].remove() : body.append(details(test));
    button.ariaExpanded = !isOpen;
  });
  return body;
}

function extend() {
  const shown = matrix.tBodies.length;
  matrix.append(...matching.slice(shown, shown + ROWS_AT_A_TIME).map(rows));
  more.hidden = matrix.tBodies.length === matching.length;
}

function filter() {
  const words = find.value.toLowerCase().split(/\s+/);
  matching = tests.filter((test) => test.kinds.includes(show.value) && words.every((x) => test.words.includes(x)));
  count.value = `${matching.length} of ${tests.length} tests`;
  matrix.replaceChildren(matrix.tHead);
  extend();
}

for (const option of [...show.options]) {
  if (option.value !== "all" && !tests.some((test) => test.kinds.includes(option.value))) {
    option.remove();
  }
}
// The page opens on what is most likely to be looked for.
show.value = [...show.options].find((option) => option.value !== "failed").value;
find.addEventListener("input", filter);
show.addEventListener("input", filter);
more.addEventListener("click", extend);
new IntersectionObserver((entries) => entries.some((x) => x.isIntersecting) && extend(), { rootMargin: "800px" }).observe(more);
filter();
