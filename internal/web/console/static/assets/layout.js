// Places the boxes of a graph in columns, so that every edge runs from left to right.
//
// An edge that skips columns gets a waypoint in each, which takes room as a box does. So no edge passes behind a box.

export const boxWidth = 176;
const [leastGap, widestGap] = [32, 128];
const rowGap = 24;
const margin = 16;
const sweeps = 4;

const mean = (numbers) => numbers.reduce((sum, n) => sum + n, 0) / numbers.length;

// A box comes after all its inputs, and a source just before its first reader.
function assignColumns(boxes) {
  const columnOf = (box) => {
    if (box.column === undefined) {
      box.column = 0; // This would end a cycle.
      box.column = Math.max(-1, ...box.inputs.map(columnOf)) + 1;
    }
    return box.column;
  };
  boxes.forEach(columnOf);
  for (const box of boxes) {
    if (!box.inputs.length && box.readers.length) box.column = Math.min(...box.readers.map(columnOf)) - 1;
  }
}

// The edges from one box share their waypoints, and so are one line until they part.
function route(from, columns) {
  const trunk = [from];
  const link = (left, right) => (left.after.push(right), right.before.push(left));
  return from.readers.map((to) => {
    while (trunk.at(-1).column < to.column - 1) {
      const waypoint = { column: trunk.at(-1).column + 1, height: 0, before: [], after: [] };
      columns[waypoint.column].push(waypoint);
      link(trunk.at(-1), waypoint);
      trunk.push(waypoint);
    }
    const points = trunk.slice(0, Math.max(to.column - from.column, 1));
    link(points.at(-1), to);
    return { from, to, points: [...points, to] };
  });
}

// settle puts each box of a column level with its neighbours on one side. Those that would overlap move as a block.
function settle(column, side) {
  for (const box of column) if (box[side].length) box.y = mean(box[side].map((other) => other.y));
  column.sort((a, b) => a.y - b.y);
  const blocks = [];
  let depth = 0;
  for (const box of column) {
    box.offset = depth + box.height / 2;
    depth += box.height + rowGap;
    let block = { boxes: [box], top: box.y - box.offset };
    while (blocks.length && blocks.at(-1).top > block.top) {
      const boxes = [...blocks.pop().boxes, ...block.boxes];
      block = { boxes, top: mean(boxes.map((b) => b.y - b.offset)) };
    }
    blocks.push(block);
  }
  for (const { boxes, top } of blocks) for (const box of boxes) box.y = Math.round(top + box.offset);
}

// Steep edges get a wider gap, in which they can be told apart.
function gapBefore(column) {
  const rises = column.flatMap((box) => box.before.map((other) => Math.abs(box.y - other.y)));
  return Math.min(Math.max(leastGap, ...rises.map((rise) => Math.round(rise / 4))), widestGap);
}

// layOut takes boxes with a height, inputs and readers. It gives each its column, its left side x and its middle y.
export function layOut(boxes) {
  assignColumns(boxes);
  const columns = Array.from({ length: Math.max(...boxes.map((box) => box.column)) + 1 }, () => []);
  for (const box of boxes) columns[box.column].push(Object.assign(box, { before: [], after: [] }));
  const edges = boxes.flatMap((box) => route(box, columns));
  const all = columns.flat();
  for (const box of all) box.y = 0;
  for (let sweep = 0; sweep < sweeps; sweep++) {
    for (const column of columns) settle(column, "before");
    for (const column of columns.toReversed()) settle(column, "after");
  }
  for (const column of columns) settle(column, "before");
  const top = all.reduce((least, box) => Math.min(least, box.y - box.height / 2), Infinity);
  let x = margin;
  for (const column of columns) {
    if (column !== columns[0]) x += boxWidth + gapBefore(column);
    for (const box of column) box.x = x;
  }
  for (const box of all) box.y += margin - top;
  const height = all.reduce((most, box) => Math.max(most, box.y + box.height / 2), 0) + margin;
  return { edges, width: x + boxWidth + margin, height };
}

// pathOf ends level, which leaves room for an arrowhead.
export function pathOf({ points }) {
  const hop = (to, i) => {
    const from = points[i];
    const bend = (from.x + boxWidth + to.x - 6) / 2;
    return `H${from.x + boxWidth}C${bend} ${from.y} ${bend} ${to.y} ${to.x - 6} ${to.y}H${to.x}`;
  };
  return `M${points[0].x + boxWidth} ${points[0].y}${points.slice(1).map(hop).join("")}`;
}
