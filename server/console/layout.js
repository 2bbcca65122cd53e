// Lays a directed graph out in columns, from left to right.

export const box = { width: 142, height: 62 };
const gap = { x: 50, y: 22 };
const laneHeight = 14;
const margin = { x: 8, y: 22 };

// Returns each vertex's column, and the edges that close cycles.
function rank(vertices, edges) {
  const out = Map.groupBy(edges, (e) => e.from);
  const open = new Set();
  const finished = new Set();
  const back = new Set();
  const visit = (id) => {
    if (finished.has(id)) return;
    open.add(id);
    for (const e of out.get(id) ?? []) open.has(e.to) ? back.add(e) : visit(e.to);
    open.delete(id);
    finished.add(id);
  };
  const roots = vertices.filter((v) => !edges.some((e) => e.to === v.id));
  for (const v of [...roots, ...vertices]) visit(v.id);
  const column = new Map(vertices.map((v) => [v.id, 0]));
  const onward = (id) => (out.get(id) ?? []).filter((e) => !back.has(e));
  for (const id of [...finished].reverse()) {
    for (const e of onward(id)) column.set(e.to, Math.max(column.get(e.to), column.get(id) + 1));
  }
  for (const { id } of roots) {
    if (onward(id).length) column.set(id, Math.min(...onward(id).map((e) => column.get(e.to))) - 1);
  }
  return { column, back };
}

// Moves each slot of a column towards its neighbours, as far as the others leave room.
function settle(slots, neighbours) {
  const mean = (list, otherwise) => (list.length ? list.reduce((total, s) => total + s.y, 0) / list.length : otherwise);
  for (const s of slots) s.wish = mean(neighbours(s), s.left.length + s.right.length ? s.y : 0);
  slots.sort((a, b) => a.wish - b.wish);
  const runs = []; // of slots that touch
  for (const s of slots) {
    let run = { slots: [s], top: s.wish - s.height / 2, height: s.height + gap.y };
    for (let above; (above = runs.at(-1)) && above.top + above.height > run.top; runs.pop()) {
      const all = [...above.slots, ...run.slots];
      const top = (above.top * above.slots.length + (run.top - above.height) * run.slots.length) / all.length;
      run = { slots: all, top, height: above.height + run.height };
    }
    runs.push(run);
  }
  for (let { slots, top } of runs) {
    for (const s of slots) {
      s.y = top + s.height / 2;
      top += s.height + gap.y;
    }
  }
}

// Returns the size, each vertex's top left corner by id, and for each edge its path and the place of its label.
export function layOut(vertices, edges) {
  const { column, back } = rank(vertices, edges);
  const columns = [];
  const add = (at, height) => {
    const slot = { x: margin.x + at * (box.width + gap.x), y: 0, height, left: [], right: [] };
    (columns[at] ??= []).push(slot);
    return slot;
  };
  const slots = new Map(vertices.map((v) => [v.id, add(column.get(v.id), box.height)]));
  // An edge has a lane in each column that it passes. One that runs backwards has them beside its ends too.
  const chains = edges.map((e) => {
    const chain = [];
    const [first, last] = back.has(e) ? [column.get(e.to), column.get(e.from)] : [column.get(e.from) + 1, column.get(e.to) - 1];
    for (let at = first; at <= last; at++) chain.push(add(at, laneHeight));
    const whole = back.has(e) ? [slots.get(e.to), ...chain, slots.get(e.from)] : [slots.get(e.from), ...chain, slots.get(e.to)];
    whole.slice(1).forEach((s, i) => (s.left.push(whole[i]), whole[i].right.push(s)));
    return whole;
  });
  for (let sweep = 0; sweep < 4; sweep++) {
    columns.toReversed().forEach((c) => c && settle(c, (s) => s.right));
    columns.forEach((c) => settle(c, (s) => (s.left.length ? s.left : s.right)));
  }
  const all = columns.flat();
  const top = Math.min(...all.map((s) => s.y - s.height / 2));
  for (const s of all) s.y += margin.y - top;
  return {
    width: Math.max(...all.map((s) => s.x)) + box.width + margin.x + (back.size && gap.x / 2),
    height: Math.max(...all.map((s) => s.y + s.height / 2)) + margin.y,
    corners: new Map([...slots].map(([id, s]) => [id, { x: s.x, y: s.y - box.height / 2 }])),
    routes: edges.map((e, i) => (back.has(e) ? backward : forward)(chains[i])),
  };
}

const bend = (x0, y0, x1, y1) => `C${(x0 + x1) / 2} ${y0} ${(x0 + x1) / 2} ${y1} ${x1} ${y1}`;

function forward([from, ...rest]) {
  let [x, y] = [from.x + box.width, from.y];
  const label = { x: x + gap.x / 2, y: (y + rest[0].y) / 2 };
  let path = `M${x} ${y}`;
  for (const s of rest) {
    path += bend(x, y, s.x, s.y);
    [x, y] = [s.x + box.width, s.y];
    if (s !== rest.at(-1)) path += `H${x}`;
  }
  return { path, label };
}

// Leaves by the right side, returns along its lanes, and enters by the top or the bottom.
function backward(chain) {
  const [from, ...lanes] = chain.toReversed();
  const to = lanes.pop();
  const right = from.x + box.width;
  let y = lanes[0].y;
  let path = `M${right} ${from.y}C${right + 28} ${from.y} ${right + 28} ${y} ${right} ${y}`;
  for (const s of lanes.slice(1)) {
    path += `H${s.x + box.width + gap.x}` + bend(s.x + box.width + gap.x, y, s.x + box.width, s.y);
    y = s.y;
  }
  const x = to.x + box.width / 3;
  path += `H${x + 16}Q${x} ${y} ${x} ${to.y + (Math.sign(y - to.y) * box.height) / 2}`;
  return { path, label: { x: right - 40, y: lanes[0].y } };
}
