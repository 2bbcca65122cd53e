import { h, link, show } from "./dom.js";
import * as format from "./format.js";
import { graph, placeOf } from "./graph.js";
import { plot } from "./plot.js";
import { card, empty, problem, table } from "./widgets.js";

function tiles({ app, now, status }) {
  const failures = link({ app, tab: "failures" });
  const tile = (label, text, tone = "", href) => h(`a.card.tile.${tone}`, { href }, h("small", label), h("strong", text));
  return h("div.tiles",
    tile("Events", format.rate(now.events)),
    tile("Turns", format.rate(now.turns)),
    tile("Turn latency, p99", format.seconds(now.turn?.p99)),
    tile("Lag", format.count(status?.lag)),
    tile("Blocked grains", format.count(status?.blocked_count), status?.blocked_count ? "bad" : "", failures),
    tile("Dead letters", format.count(status?.dead_count), status?.dead_count ? "warn" : "", failures));
}

const plots = (points) => h("div.plots",
  plot("Throughput", points, format.rate, [["turns", (p) => p.turns], ["events", (p) => p.events], ["failures", (p) => p.failures]], 2),
  plot("Turn latency", points, format.seconds, [["p99", (p) => p.turn?.p99], ["p50", (p) => p.turn?.p50]], 1e-6),
  plot("Commit latency", points, format.seconds, [["p99", (p) => p.commit?.p99], ["p50", (p) => p.commit?.p50]], 1e-3),
  plot("Backlog", points, format.amount, [["lag", (p) => p.lag], ["parked", (p) => p.parked]], 10));

function actions(live) {
  const rows = live.activity.vertices.filter((v) => v.latency).map((v) => {
    const now = live.of(v.id);
    return [
      h("a", { href: placeOf(live.app, v) }, v.name), v.table, format.rate(now.rate), format.seconds(now.p50), format.seconds(now.p99),
      ...[now.lag, v.count, v.failures ?? 0, v.rejections ?? 0].map(format.count),
    ];
  });
  return card("Actions", h("small", "Totals since each node started"),
    table(["Action", "Table", ">Rate", ">p50", ">p99", ">Lag", ">Turns", ">Failures", ">Rejections"], rows, "The app has no actions."));
}

function ownMetrics(status) {
  const rows = ["counter", "gauge"].flatMap((kind) => Object.entries(status?.[kind + "s"] ?? {}).map(([name, n]) => [name, kind, format.count(n)]));
  const shown = rows.sort().slice(0, 100);
  return rows.length > 0 && card("Handlers' metrics", rows.length > shown.length && h("small", `The first ${shown.length} of ${rows.length}`),
    table(["Name", "Kind", ">Value"], shown));
}

const kinds = () => h("div.legends", ["source", "topic", "action", "query", "sink"].map((kind) => h(`span.legend.${kind}`, kind)),
  h("span.legend.dashed", "send"));

export function overview(root, { live, signal }) {
  live.watch(signal, () => show(root,
    h("div.problems", problem(live.error), live.status?.problems?.map(problem)),
    live.activity && [
      tiles(live),
      card("Graph", kinds(), live.activity.vertices.length ? h("div.scroll", graph(live)) : empty("The app has only tables.")),
      plots(live.points), actions(live), ownMetrics(live.status),
    ]));
}
