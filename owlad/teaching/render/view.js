"use strict";
// The view of the graph: its zoom, and keeping the current step and its operands in sight.
const byId = (id) => document.getElementById(id);
const all = (selector, within = document) => [...within.querySelectorAll(selector)];
const canvas = byId("canvas");
const dock = byId("dock");
const MARGIN = 5;
const zoom = { chosen: null, whole: false, now: 1 };

// Unless the reader chooses otherwise, a small graph grows to fill the canvas, and a large one keeps its size.
function applyZoom() {
  const drawing = byId("drawing");
  const [width, height] = [drawing.offsetWidth, drawing.offsetHeight];
  const fitting = Math.min((canvas.offsetWidth - 2) / width, (canvas.offsetHeight - 2) / height, 1.4);
  zoom.now = zoom.whole ? fitting : zoom.chosen ?? Math.max(1, fitting);
  drawing.style.transform = `scale(${zoom.now})`;
  Object.assign(byId("sheet").style, { width: `${width * zoom.now}px`, height: `${height * zoom.now}px` });
  byId("fit").setAttribute("aria-pressed", zoom.whole);
}

function zoomBy(factor) {
  Object.assign(zoom, { chosen: Math.max(0.25, Math.min(3, zoom.now * factor)), whole: false });
  keepInSight();
}

function toggleWhole() {
  Object.assign(zoom, { chosen: null, whole: !zoom.whole });
  keepInSight();
}

function visibleArea(container) {
  const { left, top } = container.getBoundingClientRect();
  return { left, top, right: left + container.clientWidth, bottom: top + container.clientHeight };
}

function around(items) {
  const boxes = items.map((item) => item.getBoundingClientRect());
  const edge = (pick, side) => pick(...boxes.map((box) => box[side]));
  return {
    left: edge(Math.min, "left") - MARGIN, right: edge(Math.max, "right") + MARGIN,
    top: edge(Math.min, "top") - MARGIN, bottom: edge(Math.max, "bottom") + MARGIN,
  };
}

// Scrolls `container` alone: scrollIntoView would move the page, or the notebook around it.
function reveal(container, inner) {
  const outer = visibleArea(container);
  const shift = (start, end) => {
    if (inner[start] >= outer[start] && inner[end] <= outer[end]) return 0;
    return Math.min(inner[start] - outer[start], (inner[start] + inner[end] - outer[start] - outer[end]) / 2);
  };
  container.scrollBy(shift("left", "right"), shift("top", "bottom"));
}

// The current box, and as many of its operands as the canvas can hold with it, nearest first.
function nearby(current, operands) {
  const span = (items) => {
    const { left, right, top, bottom } = around(items);
    return Math.max((right - left) / canvas.clientWidth, (bottom - top) / canvas.clientHeight);
  };
  const chosen = [current];
  for (const operand of operands.sort((a, b) => span([current, a]) - span([current, b]))) {
    if (span([...chosen, operand]) <= 1) chosen.push(operand);
  }
  return chosen;
}

function fillDock(boxes) {
  dock.replaceChildren(...boxes.map((box) => {
    const copy = box.cloneNode(true);
    copy.removeAttribute("style");
    copy.classList.remove("sliced");
    return copy;
  }));
  dock.classList.remove("brief");
  dock.classList.toggle("brief", dock.scrollHeight > 0.4 * byId("graph").clientHeight);
}

// An operand that is too far away is copied into the dock. That takes room from the canvas, so more may follow.
function keepInSight() {
  fillDock([]);
  applyZoom();
  const current = canvas.querySelector(".box.current");
  const operands = all(".box.operand", canvas);
  if (current) {
    let near = [current, ...operands];
    for (let before = 0; near.length !== before; ) {
      before = near.length;
      near = nearby(current, near.slice(1));
      fillDock(operands.filter((operand) => !near.includes(operand)));
    }
    reveal(canvas, around(near));
  }
  blankSliced();
}

// Half a number is worse than none, so a box that crosses the canvas's edge shows only its outline.
function blankSliced() {
  const area = visibleArea(canvas);
  const boxes = all(".box", canvas);
  const sliced = boxes.map((box) => {
    const { left, right, top, bottom } = box.getBoundingClientRect();
    return left < area.left - 4 || right > area.right + 4 || top < area.top - 4 || bottom > area.bottom + 4;
  });
  boxes.forEach((box, i) => box.classList.toggle("sliced", sliced[i] && !box.classList.contains("current")));
}

canvas.addEventListener("scroll", blankSliced);
new ResizeObserver(keepInSight).observe(byId("graph"));
