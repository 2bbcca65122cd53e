import { get, path, poll } from "./api.js";
import { h, link, show } from "./dom.js";
import * as format from "./format.js";
import { health } from "./live.js";
import { card, pill, problem, table } from "./widgets.js";

// Draws what render gives, or why it failed, every second.
const refresh = (root, signal, render) => poll(signal, async () => {
  const content = await render().catch(problem);
  if (!signal.aborted) show(root, content);
});

export function apps(root, { signal }) {
  const row = async ({ app, version, topics, tables }) => {
    const status = await get(path`apps/${app}/status`, { query: { timeout: "3s" }, signal }).catch((error) => (error.status === 403 ? {} : null));
    return [
      h("a", { href: link({ app }) }, h("b", app)), status?.app || !status ? pill(...health(status)) : pill("", "No right to read"),
      ...[version, topics.length, tables.length, status?.lag, status?.blocked_count, status?.dead_count].map(format.count),
    ];
  };
  refresh(root, signal, async () => card("Apps", null, table(["App", "State", ">Version", ">Topics", ">Tables", ">Lag", ">Blocked grains", ">Dead letters"],
    await Promise.all((await get("apps", { signal })).items.map(row)), "No app is deployed. Deploy one with: grainmill deploy app.yaml")));
}

function nodeState(node) {
  if (!node.up) return pill("bad", "Down");
  return node.leaving ? pill("warn", "Leaving") : node.ready ? pill("good", "Ready") : pill("warn", "Not ready");
}

function role(shard, node) {
  if (shard.leader === node.id) return pill("lead", "Leader");
  if (shard.catching_up?.includes(node.id)) return pill("warn", "Catching up");
  return shard.replicas.includes(node.id) && pill(node.up ? "" : "bad", node.up ? "Replica" : "Down");
}

export function cluster(root, { signal }) {
  refresh(root, signal, async () => {
    const { self, nodes, shards } = await get("cluster", { signal });
    return [
      card("Nodes", null, table(["Node", "State", "gRPC", "HTTP", "Peer", ">Holds", ">Leads"], nodes.map((n) => [
        [h("code", n.id), n.id === self && h("small", " this one")], nodeState(n), n.grpc, n.http, n.peer ?? format.none, n.holds, n.leads,
      ]))),
      card("Shards", null, table(["Shard", "State", ...nodes.map((n) => n.id)], shards.map((s) => [
        s.shard, s.leader ? (s.settled ? pill("good", "In place") : pill("warn", "Out of place")) : pill("bad", "No leader"), ...nodes.map((n) => role(s, n)),
      ]))),
    ];
  });
}
