
// Shows one frame at a time, of the function or of a loop inside it. Names and labels are only ever set as text.
const { scenes, columns } = JSON.parse(byId("data").textContent);
const PARTS = ["sheet", "source", "table"];
const outside = []; // The scene and the position to go back to, for each loop that is open.
let scene, frames, last, position;

function element(tag, text, className = "") {
  return Object.assign(document.createElement(tag), { textContent: text, className });
}

function words(text) {
  return text.split(" ").flatMap((word) => [" ", element("span", word, "word")]).slice(1);
}

function showNumbers(frame) {
  const key = (step, column) => `${step},${column}`;
  const writes = frames.slice(0, position + 1).flatMap((earlier) => earlier.writes);
  const texts = new Map(writes.map(([step, column, text, boxed]) => [key(step, column), { text, boxed }]));
  const fresh = new Set(frame.sweep === "Done" ? [] : frame.writes.map(([step, column]) => key(step, column)));
  const write = (slot, place, form) => {
    const text = texts.get(place)?.[form] ?? "";
    if (slot.textContent !== text) slot.textContent = text; // Any write makes the browser lay the table out again.
    slot.classList.toggle("written", fresh.has(place));
  };
  for (const row of all("tr[data-step]")) {
    all(".value, .derivative", row).forEach((cell, column) => write(cell, key(row.dataset.step, column), "text"));
  }
  for (const box of all(".box", canvas)) {
    write(box.querySelector(".value"), key(box.dataset.step, 0), "boxed");
    write(box.querySelector(".derivative"), key(box.dataset.step, frame.column), "boxed");
  }
  byId("column").textContent = columns[frame.column - 1];
}

function highlight(frame) {
  const step = String(frame.step);
  const edges = frame.edges.map(String);
  const operands = [...frame.edges.map(([operand]) => operand), ...frame.reads].map(String);
  document.body.classList.toggle("backwards", frame.backwards);
  for (const item of all("[data-step]")) {
    item.classList.toggle("current", item.dataset.step === step);
    item.classList.toggle("operand", item.dataset.step !== step && operands.includes(item.dataset.step));
  }
  for (const edge of all(".edge")) {
    // Edges share lanes, so the current ones go on top.
    if (edge.classList.toggle("current", edges.includes(edge.dataset.edge))) byId("edges").append(edge);
  }
  for (const line of all("#source li")) {
    const isCurrent = line.classList.toggle("current", line.dataset.steps.split(" ").includes(step));
    if (isCurrent) reveal(byId("source"), line.getBoundingClientRect());
  }
}

function narrate(frame) {
  byId("heading").replaceChildren(...words(frame.heading));
  byId("level").textContent = frame.level;
  byId("prose").textContent = frame.prose;
  byId("working").replaceChildren(...frame.working.map((lines) => {
    const block = element("div", "");
    for (const line of lines) {
      const paragraph = block.appendChild(element("p", "", /^= [^[]*$/.test(line) ? "continued" : ""));
      for (const row of line.split("\n")) paragraph.appendChild(element("span", "")).append(...words(row));
    }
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
  byId("open").hidden = !(frame.step in scene.loops);
  byId("slider").value = position;
  byId("slider").setAttribute("aria-valuetext", `${frame.sweep}: ${frame.heading}`);
  byId("position").textContent = `${position} / ${last}`;
  // Not `disabled`, which would take the keyboard's focus away at either end.
  for (const id of ["first", "back"]) byId(id).setAttribute("aria-disabled", position === 0);
  for (const id of ["next", "last"]) byId(id).setAttribute("aria-disabled", position === last);
  if (position === 0) canvas.scrollTo((canvas.scrollWidth - canvas.clientWidth) / 2, 0);
  keepInSight();
  // Where the working lies below the graph, the reader may have scrolled down to it.
  if (byId("side").offsetTop > byId("graph").offsetTop) window.scrollTo(0, 0);
}

const startOf = (sweep) => frames.findIndex((frame) => frame.sweep === sweep);

function enter(next) {
  if (scene) scene.nodes = PARTS.map((id) => [...byId(id).childNodes]);
  scene = next;
  frames = scene.frames;
  last = byId("slider").max = frames.length - 1;
  const index = scenes.indexOf(scene);
  if (scene.nodes || index > 0) {
    PARTS.forEach((id, i) => byId(id).replaceChildren(...(scene.nodes?.[i] ?? [byId(`${id}-${index}`).content])));
  }
  document.querySelector("h1").textContent = scene.title;
  byId("close").hidden = !outside.length;
  byId("sweeps").replaceChildren(...[...new Set(frames.slice(1).map((frame) => frame.sweep))].map((sweep) => {
    const tab = element("button", sweep);
    tab.addEventListener("click", () => go(startOf(sweep)));
    return tab;
  }));
}

function openLoop() {
  const { step, sweep } = frames[position];
  if (!(step in scene.loops)) return;
  outside.push([scene, position]);
  enter(scenes[scene.loops[step]]);
  go(startOf(sweep));
}

function closeLoop() {
  if (!outside.length) return;
  const [outer, place] = outside.pop();
  enter(outer);
  go(place);
}

// A step's own frame in this sweep. An input has none in the reverse sweep, so it gets the last that adds to it.
function goToStep(step) {
  const { sweep: now } = frames[position];
  const sweep = now === "Start" ? frames[1].sweep : now === "Done" ? frames[startOf(now) - 1].sweep : now;
  const places = frames.map((_, i) => i).filter((i) => frames[i].sweep === sweep);
  const own = places.filter((i) => frames[i].step === step);
  const place = own.find((i) => frames[i].heading === frames[own.at(-1)].heading)
    ?? places.findLast((i) => frames[i].edges.some(([operand]) => operand === step))
    ?? position;
  go(place);
}

const actions = {
  first: () => go(0), back: () => go(position - 1), next: () => go(position + 1), last: () => go(last),
  in: () => zoomBy(1.25), out: () => zoomBy(0.8), fit: toggleWhole, open: openLoop, close: closeLoop,
};
const keys = {
  Home: "first", ArrowLeft: "back", PageUp: "back", ArrowRight: "next", PageDown: "next", End: "last",
  "+": "in", "=": "in", "-": "out", 0: "fit", o: "open", O: "open", Escape: "close",
};
for (const [id, action] of Object.entries(actions)) byId(id).addEventListener("click", action);
document.addEventListener("keydown", (event) => {
  if (!(event.key in keys) || event.altKey || event.ctrlKey || event.metaKey) return;
  if (event.target === byId("table") && event.key.startsWith("Arrow")) return; // The arrows scroll the table.
  event.preventDefault();
  actions[keys[event.key]]();
});
byId("slider").addEventListener("input", (event) => go(Number(event.target.value)));
document.addEventListener("click", (event) => {
  const item = event.target.closest("[data-step]");
  if (item) goToStep(Number(item.dataset.step));
});
canvas.addEventListener("dblclick", openLoop);

for (const controls of all("nav, #zoom")) controls.hidden = false;
enter(scenes[0]);
go(0);
