import { getData, keyText, path, poll, post } from "./api.js";
import { h, link, show } from "./dom.js";
import * as format from "./format.js";
import { card, headers, key, pageSize, paged, problem, table, value } from "./widgets.js";

export function failures(root, { place: { app }, signal }) {
  const [problems, blocked, bulk] = [h("div.problems"), h("div"), h("div.row")];
  const grain = (x) => [h("div.muted", `${x.table} · ${x.action}`), h("a", { href: link({ app, tab: "tables", table: x.table, key: keyText(x.key) }) }, key(x.key))];
  const cause = (x) => h("span.cause", x.error);
  const button = (label, to, query, warning) => h(warning ? "button.danger" : "button", {
    onclick: async () => {
      if (warning && !confirm(warning)) return;
      show(problems, await post(path`apps/${app}/` + to, { query }).then(() => null, problem));
      dead.reload();
    },
  }, label);

  const dead = paged((from) => getData(path`apps/${app}/dead`, { query: { from, limit: pageSize }, signal }), (letters) =>
    table(["Time", "Grain", "Error", "Payload", ">Attempts", ""], letters.map((d) => [
      h("time", format.time(d.time)), grain(d), cause(d), [value(d.payload), headers(d.headers)], d.attempts,
      h("div.row", button("Retry", "dead/retry", { id: d.id }), button("Drop", "dead/drop", { id: d.id }, "Delete this dead letter for good?")),
    ]), "No dead letters."));

  const blockedRow = (b) => {
    const act = (label, verb) => button(label, path`tables/${b.table}/grains/-/${verb}`, { key: keyText(b.key) });
    return [grain(b), cause(b), b.attempts, h("div.row", act("Retry now", "retry"), act("Set aside", "set-aside"))];
  };
  let deadCount;
  poll(signal, async () => {
    try {
      const status = await getData(path`apps/${app}/status`, { query: { timeout: "3s" }, signal });
      const note = status.blocked_count > status.blocked.length ? `The ${status.blocked.length} longest blocked of ${format.count(status.blocked_count)}`
        : "Each is retried by itself, and its later messages wait";
      show(blocked, card("Blocked grains", h("small", note), table(["Grain", "Error", ">Attempts", ""], status.blocked.map(blockedRow), "No grain is blocked.")));
      show(bulk, status.dead_count > 0 && [
        button(`Retry all (${format.count(status.dead_count)})`, "dead/retry"),
        button("Drop all", "dead/drop", {}, "Delete every dead letter of this app for good?"),
      ]);
      if (status.dead_count !== (deadCount ?? status.dead_count)) dead.reload();
      deadCount = status.dead_count;
    } catch (error) {
      show(blocked, problem(error));
    }
  });
  root.append(problems, blocked, card("Dead letters", bulk, dead));
}
