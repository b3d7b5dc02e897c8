"use strict";
// Shows one frame at a time. Names and labels are only ever set as text.
const byId = (id) => document.getElementById(id);
const all = (selector, within = document) => [...within.querySelectorAll(selector)];
const { frames, columns, boxCharacters } = JSON.parse(byId("data").textContent);
const last = frames.length - 1;
let position = 0;

function element(tag, text, className = "") {
  return Object.assign(document.createElement(tag), { textContent: text, className });
}

// Scrolls `container` alone: scrollIntoView would move the page, or the notebook around it.
function reveal(container, item) {
  const outer = container.getBoundingClientRect();
  const inner = item.getBoundingClientRect();
  if (inner.top < outer.top + 60 || inner.bottom > outer.bottom) {
    container.scrollTop += (inner.top + inner.bottom - outer.top - outer.bottom) / 2;
  }
  if (inner.left < outer.left || inner.right > outer.right) {
    container.scrollLeft += (inner.left + inner.right - outer.left - outer.right) / 2;
  }
}

function showNumbers(frame) {
  const key = (step, column) => `${step},${column}`;
  const writes = frames.slice(0, position + 1).flatMap((earlier) => earlier.writes);
  const texts = new Map(writes.map(([step, column, text]) => [key(step, column), text]));
  const fresh = new Set(position === last ? [] : frame.writes.map(([step, column]) => key(step, column)));
  const write = (slot, place, most = Infinity) => {
    const text = texts.get(place) ?? "";
    slot.textContent = text.length > most ? text.slice(0, most - 3).replace(/[.,]+$/, "") + "..." : text;
    slot.classList.toggle("written", fresh.has(place));
  };
  for (const row of all("tr[data-step]")) {
    all(".value, .derivative", row).forEach((cell, column) => write(cell, key(row.dataset.step, column)));
  }
  for (const box of all(".box")) {
    write(box.querySelector(".value"), key(box.dataset.step, 0), boxCharacters);
    write(box.querySelector(".derivative"), key(box.dataset.step, frame.column), boxCharacters);
  }
  byId("column").textContent = columns[frame.column - 1];
}

function highlight(frame) {
  const step = String(frame.step);
  const edges = frame.edges.map(String);
  const operands = frame.edges.map(([operand]) => String(operand));
  document.body.classList.toggle("backwards", frame.backwards);
  for (const item of all("[data-step]")) {
    item.classList.toggle("current", item.dataset.step === step);
    item.classList.toggle("operand", operands.includes(item.dataset.step));
  }
  for (const edge of all(".edge")) {
    // Edges share lanes, so the current ones go on top.
    if (edge.classList.toggle("current", edges.includes(edge.dataset.edge))) byId("edges").append(edge);
  }
  for (const line of all("#source li")) {
    if (line.classList.toggle("current", line.dataset.steps.split(" ").includes(step))) reveal(byId("source"), line);
  }
  const box = document.querySelector(".box.current");
  if (box) reveal(byId("canvas"), box);
}

function narrate(frame) {
  byId("heading").textContent = frame.heading;
  byId("prose").textContent = frame.prose;
  byId("working").replaceChildren(...frame.working.map((lines) => {
    const block = element("div", "");
    block.append(...lines.map((line) => element("p", line, line.startsWith("=") ? "continued" : "")));
    return block;
  }));
  for (const tab of all("#sweeps button")) tab.setAttribute("aria-current", tab.textContent === frame.sweep);
}

function go(target) {
  position = Math.max(0, Math.min(last, target));
  const frame = frames[position];
  showNumbers(frame);
  narrate(frame);
  highlight(frame);
  byId("slider").value = position;
  byId("slider").setAttribute("aria-valuetext", `${frame.sweep}: ${frame.heading}`);
  byId("position").textContent = `${position} / ${last}`;
  // Not `disabled`, which would take the keyboard's focus away at either end.
  for (const id of ["first", "back"]) byId(id).setAttribute("aria-disabled", position === 0);
  for (const id of ["next", "last"]) byId(id).setAttribute("aria-disabled", position === last);
}

const moves = { first: () => go(0), back: () => go(position - 1), next: () => go(position + 1), last: () => go(last) };
const keys = { Home: "first", ArrowLeft: "back", PageUp: "back", ArrowRight: "next", PageDown: "next", End: "last" };
for (const [id, move] of Object.entries(moves)) byId(id).addEventListener("click", move);
document.addEventListener("keydown", (event) => {
  if (!(event.key in keys) || event.altKey || event.ctrlKey || event.metaKey) return;
  event.preventDefault();
  moves[keys[event.key]]();
});
byId("slider").max = last;
byId("slider").addEventListener("input", (event) => go(Number(event.target.value)));

for (const sweep of new Set(frames.slice(1).map((frame) => frame.sweep))) {
  const tab = element("button", sweep);
  tab.addEventListener("click", () => go(frames.findIndex((frame) => frame.sweep === sweep)));
  byId("sweeps").append(tab);
}
for (const item of all("[data-step]")) {
  item.addEventListener("click", () => {
    const isHere = (frame) => String(frame.step) === item.dataset.step;
    const inThisSweep = frames.findLastIndex((frame) => isHere(frame) && frame.sweep === frames[position].sweep);
    go(inThisSweep >= 0 ? inThisSweep : frames.findIndex(isHere));
  });
}
document.querySelector("nav").hidden = false;
go(0);
