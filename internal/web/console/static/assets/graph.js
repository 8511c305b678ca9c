// The graph of a flow: of one run, or of the editor's draft. It is one stop for the Tab key, and the arrow keys move within it.

import { svg } from "./dom.js";
import { boxWidth, layOut, pathOf } from "./layout.js";
import { describeStep, drawStep } from "./step.js";

// A graph shrinks this far to fit the page's width. Beyond that it scrolls.
const leastScale = 0.92;
const leastDraftScale = 0.8;
const halo = 6;

function stateOf(step, run) {
  if (step.step === run.failed_step || step.problem) return "failed";
  if (step.statement || run.state === "draft") return "";
  return run.state === "running" ? "pending" : "not finished";
}

function boxesOf(run, steps) {
  const boxes = new Map();
  for (const step of steps) {
    const state = stateOf(step, run);
    const fusedWith = steps.filter((other) => other !== step && step.statement && other.statement === step.statement);
    boxes.set(step.step, { step, state, fused: fusedWith.length > 0, words: describeStep(step, state, fusedWith), ...drawStep(step, state, fusedWith), readers: [] });
  }
  for (const box of boxes.values()) {
    box.inputs = box.step.inputs.map((name) => boxes.get(name)).filter(Boolean);
    for (const input of box.inputs) input.readers.push(box);
  }
  return [...boxes.values()];
}

// fusion is one shaded shape behind the steps of each statement that has several.
function fusion(boxes, edges) {
  const around = ({ x, y, height }) =>
    svg("rect", { x: x - halo, y: y - height / 2 - halo, width: boxWidth + 2 * halo, height: height + 2 * halo, rx: 8 + halo });
  return [...Map.groupBy(boxes.filter((box) => box.fused), (box) => box.step.statement).values()].map((group) => {
    const within = edges.filter(({ from, to }) => group.includes(from) && group.includes(to));
    return svg("g", { class: "fusion" }, group.map(around), within.map((edge) => svg("path", { d: pathOf(edge) })));
  });
}

// neighbour follows an edge to the left or right if there is one, and otherwise goes to the nearest box that way.
function neighbour(box, key, boxes) {
  const distance = (other) => Math.hypot(other.x - box.x, other.y - box.y);
  const nearest = (others) => others.toSorted((a, b) => distance(a) - distance(b))[0];
  const where = (test) => nearest(boxes.filter(test));
  switch (key) {
    case "ArrowLeft": return nearest(box.inputs) ?? where((other) => other.x < box.x) ?? box;
    case "ArrowRight": return nearest(box.readers) ?? where((other) => other.x > box.x) ?? box;
    case "ArrowUp": return where((other) => other.x === box.x && other.y < box.y) ?? box;
    case "ArrowDown": return where((other) => other.x === box.x && other.y > box.y) ?? box;
    case "Home": return boxes[0];
    case "End": return boxes.at(-1);
  }
}

// graph returns the drawing, its boxes, and the box at which Tab enters: that of the named step, or the failed one, or the first.
export function graph(run, steps, entryName, onfocus) {
  const boxes = boxesOf(run, steps);
  const { edges, width, height } = layOut(boxes);
  boxes.sort((a, b) => a.x - b.x || a.y - b.y);
  for (const edge of edges) edge.element = svg("path", { class: "edge", d: pathOf(edge), "marker-end": "url(#arrowhead)" });
  const named = (name) => boxes.find((box) => box.step.step === name);
  const entry = named(entryName) ?? named(run.failed_step) ?? boxes[0];
  const highlight = (box) => edges.forEach(({ element, from, to }) => element.classList.toggle("near", from === box || to === box));
  for (const box of boxes) {
    const attributes = {
      class: `step ${box.state === "failed" ? "failed" : box.state && "unfinished"}`,
      transform: `translate(${box.x} ${box.y - box.height / 2})`,
      role: "img",
      tabindex: box === entry ? 0 : -1,
    };
    box.element = svg("g", attributes, svg("title", {}, box.words), box.parts);
  }
  const head = { id: "arrowhead", viewBox: "0 0 8 8", refX: 8, refY: 4, markerWidth: 8, markerHeight: 8, markerUnits: "userSpaceOnUse" };
  const drawing = svg(
    "svg",
    {
      class: "graph",
      viewBox: `0 0 ${width} ${height}`,
      role: "group",
      "aria-label": `The steps of ${run.flow}`,
      style: { minWidth: `${width * (run.state === "draft" ? leastDraftScale : leastScale)}px`, maxWidth: `${width}px` },
    },
    svg("marker", head, svg("path", { d: "M0 0L8 4L0 8Z" })),
    fusion(boxes, edges),
    edges.map((edge) => edge.element),
    boxes.map((box) => box.element),
  );
  for (const box of boxes) {
    box.element.onblur = () => highlight(null);
    box.element.onfocus = () => {
      for (const other of boxes) other.element.tabIndex = other === box ? 0 : -1;
      highlight(box);
      onfocus(box.step.step, box.words);
    };
    box.element.onkeydown = (event) => {
      const next = !event.altKey && !event.metaKey && neighbour(box, event.key, boxes);
      if (!next) return;
      event.preventDefault();
      next.element.focus({ preventScroll: true });
      next.element.scrollIntoView({ block: "nearest", inline: "nearest" });
    };
  }
  return { drawing, entry, boxes };
}
