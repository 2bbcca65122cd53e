import { link, svg } from "./dom.js";
import * as format from "./format.js";
import { box, layOut } from "./layout.js";
import { edgeID } from "./live.js";

const clip = (text, most) => (text.length > most ? text.slice(0, most - 1) + "…" : text);

export function placeOf(app, v) {
  if (v.kind === "topic") return link({ app, tab: "topics", topic: v.name });
  return v.kind === "action" || v.kind === "query" ? link({ app, tab: "tables", table: v.table }) : null;
}

function vertex(live, v, { x, y }) {
  const now = live.of(v.id);
  const caption = v.kind === "action" ? v.table : v.type ? `${v.type} ${v.kind}` : v.kind;
  const [tone, note] = now.blocked ? ["bad", `${now.blocked} blocked`]
    : now.lag ? ["warn", `lag ${format.amount(now.lag)}`]
    : ["muted", now.p99 ? `p99 ${format.seconds(now.p99)}` : `${format.amount(v.count)} in all`];
  return svg(`a.vertex.${v.kind}.${now.blocked ? "blocked" : ""}`, { href: placeOf(live.app, v), transform: `translate(${x} ${y})`, "data-id": v.id },
    svg("title", `${v.kind} ${v.name}: ${format.count(v.count)} ${v.latency ? "turns" : "events"}`),
    svg("rect", { ...box, rx: v.kind === "topic" ? 18 : 6 }),
    svg("text.caption", { x: 12, y: 17 }, clip(caption, 20)),
    svg("text.name", { x: 12, y: 34 }, clip(v.name, 16)),
    svg("text.rate", { x: 12, y: 52 }, format.rate(now.rate)),
    svg(`text.note.${tone}`, { x: box.width - 12, y: 52 }, note));
}

function edge(live, e, { path, label }) {
  const { rate } = live.of(edgeID(e));
  return svg(`g.edge.${e.kind}.${rate ? "flowing" : ""}`, { "data-id": edgeID(e) },
    svg("title", `${e.kind} ${e.name ?? ""}: ${format.count(e.count)} in all`),
    svg("path", { d: path, "marker-end": "url(#arrow)", "stroke-width": (1.2 + Math.log10(1 + (rate ?? 0)) / 4).toFixed(1) }),
    rate > 0 && svg("text", { x: label.x, y: label.y - 6 }, format.amount(rate)));
}

export function graph(live) {
  const { vertices, edges } = live.activity;
  const { width, height, corners, routes } = layOut(vertices, edges);
  const drawing = svg("svg.graph", { viewBox: `0 0 ${width} ${height}`, width, role: "group", "aria-label": "The app's graph" },
    svg("marker", { id: "arrow", viewBox: "0 0 8 8", refX: 7, refY: 4, markerWidth: 8, markerHeight: 8, markerUnits: "userSpaceOnUse", orient: "auto" },
      svg("path", { d: "M0 0L8 4L0 8z" })),
    edges.map((e, i) => edge(live, e, routes[i])),
    vertices.map((v) => vertex(live, v, corners.get(v.id))));
  drawing.classList.toggle("wide", width > 1900); // it scrolls, as it would shrink past reading
  return drawing;
}
