"use strict";
// Searches, sorts and pages the policy table. Only one page is ever in the document, and a label
// reaches it only as textContent.
const byId = (id) => document.getElementById(id);
const data = JSON.parse(byId("policy-data").textContent);
const table = byId("policy-table");
const headers = [...table.tHead.rows[0].cells];
const names = headers.map((header) => header.textContent);
const count = (number) => number.toLocaleString("en-US");
const collator = new Intl.Collator("en", { numeric: true });
const ordered = data.differs.map((_, i) => i);
// What the reader has asked for. It is kept in the history, so that Back and reloading restore it.
const asked = { query: "", onlyChanges: false, column: -1, falling: false, first: 0, ...history.state };
let matching = ordered;
let texts = null;

function textOf(column, i) {
  const cell = column.cells[i];
  return column.words ? column.words[cell] : typeof cell === "number" ? count(cell) : cell;
}

function draw() {
  const body = document.createElement("tbody");
  for (const i of matching.slice(asked.first, asked.first + data.pageRows)) {
    const row = body.insertRow();
    row.className = data.differs[i] ? "changed" : "";
    data.columns.forEach((column, place) => {
      const cell = row.insertCell();
      cell.className = headers[place].className;
      cell.textContent = textOf(column, i);
      if (names[place]) cell.dataset.name = names[place];
    });
  }
  table.tBodies[0].replaceWith(body);
  const last = asked.first + body.rows.length;
  byId("position").textContent = body.rows.length
    ? `${count(asked.first + 1)} to ${count(last)} of ${count(matching.length)}`
    : "No state matches";
  byId("previous").disabled = asked.first === 0;
  byId("next").disabled = last >= matching.length;
}

// Commas and brackets only part words, so that "3, 4" and "(3,4)" ask for the same state.
const wordsOf = (text) => text.toLowerCase().split(/[\s,;()[\]]+/).filter(Boolean);
const spaced = (columns, i) => ` ${columns.flatMap((column) => wordsOf(textOf(column, i))).join(" ")} `;

// A row must hold every word. First comes the state that they spell, then rows that hold them whole.
function filter() {
  const words = wordsOf(asked.query);
  matching = asked.onlyChanges ? ordered.filter((i) => data.differs[i]) : ordered;
  if (!words.length) return;
  const parts = [data.columns.slice(0, data.labels), data.columns.filter((column) => column.words)];
  texts ??= data.differs.map((_, i) => parts.map((columns) => spaced(columns, i)));
  const phrase = ` ${words.join(" ")} `;
  const ranks = [[], [], [], []];
  for (const i of matching) {
    const [state, rest] = texts[i];
    const all = state + rest;
    if (!words.every((word) => all.includes(word))) continue;
    const isWhole = words.every((word) => all.includes(` ${word} `));
    ranks[state === phrase ? 0 : all.includes(phrase) ? 1 : isWhole ? 2 : 3].push(i);
  }
  matching = ranks.flat();
}

// The number that a cell is or, for a bin, starts at; or NaN.
function numberOf(text) {
  const start = /^\[(\S+), \S+\)$/.exec(text)?.[1] ?? text.replace("−", "-").replace(/,(?=\d{3})/g, "");
  return start.trim() ? Number(start.replace("inf", "Infinity")) : NaN;
}

// Numbers and bins come first, by size, then words, and last the empty cells.
function sort() {
  const column = data.columns[asked.column];
  if (!column) return;
  const cells = data.differs.map((_, i) => textOf(column, i));
  const numbers = cells.map(numberOf);
  const kinds = cells.map((cell, i) => (!cell ? 2 : Number.isNaN(numbers[i]) ? 1 : 0));
  const within = (i, j) => (kinds[i] ? collator.compare(cells[i], cells[j]) : numbers[i] - numbers[j]);
  ordered.sort((i, j) => kinds[i] - kinds[j] || (asked.falling ? -1 : 1) * within(i, j) || i - j);
  for (const header of headers) header.removeAttribute("aria-sort");
  headers[asked.column].setAttribute("aria-sort", asked.falling ? "descending" : "ascending");
}

function ask(change) {
  Object.assign(asked, { first: 0 }, change);
  if ("column" in change) sort();
  filter();
  draw();
  try {
    history.replaceState(asked, "");
  } catch {
    // A mail preview may have no history.
  }
}

headers.forEach((header, column) => {
  if (!names[column]) return;
  const button = Object.assign(document.createElement("button"), { type: "button", title: "Sort" });
  button.append(...header.childNodes);
  button.addEventListener("click", () =>
    ask({ column, falling: asked.column === column ? !asked.falling : header.className === "number" }));
  header.append(button);
});
byId("search").addEventListener("input", ({ target }) => ask({ query: target.value }));
byId("only-changes").addEventListener("change", ({ target }) => ask({ onlyChanges: target.checked }));
byId("previous").addEventListener("click", () => ask({ first: asked.first - data.pageRows }));
byId("next").addEventListener("click", () => ask({ first: asked.first + data.pageRows }));
byId("search").value = asked.query;
byId("only-changes").checked = asked.onlyChanges;
document.querySelector(".controls").hidden = false;
byId("static-note")?.remove();
ask({ ...asked });
