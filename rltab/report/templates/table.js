"use strict";
// Searches, sorts and pages the policy table. Only one page is ever in the document, and a label
// reaches it only as textContent.
const byId = (id) => document.getElementById(id);
const data = JSON.parse(byId("policy-data").textContent);
const table = byId("policy-table");
const count = (number) => number.toLocaleString("en-US");
const differs = (i) => data.action[i] !== data.usual[i] && !data.silent[i];
const usual = (i) => (data.silent[i] ? "" : data.actions[data.usual[i]]);
const collator = new Intl.Collator("en", { numeric: true });
const ordered = data.action.map((_, i) => i);
let matching = ordered;
let first = 0;
let texts = null;

function draw() {
  const body = document.createElement("tbody");
  for (const i of matching.slice(first, first + data.pageRows)) {
    const row = body.insertRow();
    const cell = (className, textContent) => Object.assign(row.insertCell(), { className, textContent });
    row.className = differs(i) ? "changed" : "";
    for (const column of data.labels) cell("label", column[i]);
    cell("label action", data.actions[data.action[i]] + (data.chance.length ? ` (${data.chance[i]})` : ""));
    cell("label", usual(i));
    cell("number", data.advantage[i]);
    cell("number", count(data.count[i]));
    cell("number", count(data.visits[i]));
    cell("flag", data.silent[i] ? "no data" : data.count[i] < data.thin ? "thin evidence" : "");
  }
  table.tBodies[0].replaceWith(body);
  const last = first + body.rows.length;
  byId("position").textContent = last
    ? `${count(first + 1)} to ${count(last)} of ${count(matching.length)}`
    : "No state matches";
  byId("previous").disabled = first === 0;
  byId("next").disabled = last >= matching.length;
}

// A row must hold every word. Those in which the words are whole cells come first.
function filter() {
  const query = byId("search").value.toLowerCase().trim();
  const words = query.split(/\s+/).filter(Boolean);
  const onlyChanges = byId("only-changes").checked;
  matching = onlyChanges ? ordered.filter(differs) : ordered;
  if (words.length) {
    texts ??= data.action.map((action, i) =>
      ["", ...data.labels.map((column) => column[i]), data.actions[action], usual(i), ""].join("\n").toLowerCase());
    const isWhole = (i) => texts[i].includes(`\n${query}\n`) || words.every((word) => texts[i].includes(`\n${word}\n`));
    const found = matching.filter((i) => words.every((word) => texts[i].includes(word)));
    matching = found.filter(isWhole).concat(found.filter((i) => !isWhole(i)));
  }
  first = 0;
  draw();
}

function keysOf(name) {
  if (name === "count" || name === "visits") return data[name];
  if (name === "advantage") return data.advantage.map((text) => Number(text.replace("−", "-").replaceAll(",", "")));
  const labels = data.labels[name] ?? data[name].map((code) => data.actions[code]);
  return labels.every((label) => Number.isFinite(Number(label))) ? labels.map(Number) : labels;
}

function sort(header) {
  const before = header.getAttribute("aria-sort");
  const falling = before ? before === "ascending" : header.classList.contains("number");
  const keys = keysOf(header.dataset.sort);
  const compare = typeof keys[0] === "number" ? (a, b) => a - b : collator.compare;
  ordered.sort((i, j) => (falling ? -1 : 1) * compare(keys[i], keys[j]) || i - j);
  for (const other of table.tHead.rows[0].cells) other.removeAttribute("aria-sort");
  header.setAttribute("aria-sort", falling ? "descending" : "ascending");
  filter();
}

function turn(pages) {
  first += pages * data.pageRows;
  draw();
}

for (const header of table.querySelectorAll("th[data-sort]")) {
  const button = Object.assign(document.createElement("button"), { type: "button", title: "Sort" });
  button.append(...header.childNodes);
  button.addEventListener("click", () => sort(header));
  header.append(button);
}
byId("search").addEventListener("input", filter);
byId("only-changes").addEventListener("change", filter);
byId("previous").addEventListener("click", () => turn(-1));
byId("next").addEventListener("click", () => turn(1));
document.querySelector(".controls").hidden = false;
byId("static-note")?.remove();
filter();
