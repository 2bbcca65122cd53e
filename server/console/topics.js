import { collect, get, path, post, sleep, stream } from "./api.js";
import { h, link, show } from "./dom.js";
import * as format from "./format.js";
import { beside, card, empty, field, form, headers, key, pageSize, paged, payloadField, pill, problem, table, value } from "./widgets.js";

const tailLength = 100;
const starts = { now: "Live tail", "1m": "From a minute ago", "1h": "From an hour ago", oldest: "From the oldest" };

export async function topics(root, { place, signal }) {
  const { app, from = "now" } = place;
  const all = (await get(path`apps/${app}`, { signal })).topics;
  const spec = place.topic == null ? all[0] : all.find((t) => t.name === place.topic);
  if (!spec) return show(root, empty("The app has no such topic."));
  const here = { app, tab: "topics", topic: spec.name };
  const events = path`apps/${app}/topics/${spec.name}/events`;
  const start = h("select", { "aria-label": "Where to start", onchange: () => (location.hash = link({ ...here, from: start.value })) },
    Object.entries(starts).map(([value, text]) => h("option", { value, selected: value === from }, text)));
  const [controls, body] = from === "now" ? tail(events, signal) : [null, history(events, from, signal)];
  root.append(beside("Topics", all.map((t) => ({ href: link({ ...here, topic: t.name }), name: t.name, note: t.key_name, current: t === spec })),
    h("div.split", card(`Events of ${spec.name}`, h("div.row", controls, start), body), send(events, spec))));
}

const rows = (events, otherwise) => table(["Time", "Key", "Payload"], events.map((e) =>
  [h("time", format.time(e.time)), key(e.key), [e.expired && pill("warn", "expired"), value(e.payload), headers(e.headers)]]), otherwise);

const history = (events, from, signal) => paged(async (after) => {
  const items = await collect(events, { query: { from, after, limit: pageSize + 1 }, signal });
  return { items: items.slice(0, pageSize), next: items.length > pageSize ? items[pageSize - 1].position : null };
}, (items) => rows(items, "No events."));

// A topic that fills the screen within a second is sampled, so that watching it costs the server little.
function tail(events, signal) {
  const body = h("div");
  const state = h("span");
  let [seen, paused] = [[], false];
  const draw = (error) => paused || show(body, h("div", problem(error)), rows(seen, "Waiting for new events…"));
  const pause = h("button", { onclick: () => ((paused = !paused), show(pause, paused ? "Resume" : "Pause"), draw()) }, "Pause");
  (async () => {
    for (let after; !signal.aborted; ) {
      const began = Date.now();
      try {
        draw();
        for await (const items of stream(events, { query: { from: "now", after, follow: true, limit: tailLength }, signal })) {
          seen = [...items.toReversed(), ...seen].slice(0, tailLength);
          after = seen[0]?.position;
          draw();
        }
        const busy = Date.now() - began < 1000;
        show(state, busy && pill("", "Busy: showing samples"));
        if (!busy) continue;
        after = undefined;
      } catch (error) {
        draw(error);
      }
      await sleep(1000);
    }
  })();
  return [[state, pause], body];
}

function send(events, spec) {
  const blank = { string: "", bool: false, object: {} };
  const fields = spec.schema?.split(", ").map((f) => f.split(" ")).map(([name, type]) => [name, blank[type] ?? 0]) ?? (spec.key_name ? [[spec.key_name, ""]] : []);
  return card("Send an event", null, form([
    field("Key", h("input", { name: "key", placeholder: spec.key_name && `The payload's ${spec.key_name}` })),
    payloadField(JSON.stringify(Object.fromEntries(fields))),
  ], "Append", async (given) => {
    JSON.parse(given.payload); // one value, which in an array is one event even if it is an array itself
    await post(events, { query: { format: "json", key: given.key || (spec.key_name ? null : "") }, body: `[${given.payload}]` });
    return pill("good", "Appended");
  }));
}
