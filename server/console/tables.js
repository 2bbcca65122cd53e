import { collect, get, getData, keyText, path, post } from "./api.js";
import { h, link, show } from "./dom.js";
import * as format from "./format.js";
import { beside, card, empty, field, form, key, pageSize, paged, payloadField, pill, pretty, problem, table, value } from "./widgets.js";

export async function tables(root, { place, signal }) {
  const { app } = place;
  const all = (await get(path`apps/${app}`, { signal })).tables.filter((t) => t.query || !t.name.startsWith("sink."));
  const spec = place.table == null ? all[0] : all.find((t) => t.name === place.table);
  if (!spec) return show(root, empty("The app has no such table."));
  const here = { app, tab: "tables", table: spec.name };
  const t = { spec, here, signal, grains: path`apps/${app}/tables/${spec.name}/grains` };
  const choices = all.map((x) => ({ href: link({ ...here, table: x.name }), name: x.name, note: x.query ? "query" : x.key_type, current: x === spec }));
  let content;
  if (spec.query) {
    content = [card("Query", null, h("pre", spec.query.trim())), place.key == null ? scan(t) : windowOf(t, place.key)];
  } else {
    const shown = place.key == null ? { cards: scan(t) } : grain(t, place);
    content = h("div.split", h("div.column", shown.cards), spec.actions.length > 0 && call(t, place.key, () => (shown.reload ?? t.reload)()));
  }
  root.append(beside("Tables", choices, content));
}

const crumbs = (t, k, ...more) => [h("a", { href: link(t.here) }, t.spec.name), " / ", k, more.map((part) => [" / ", part])];

// Returns a box for a prefix, or for where to begin among numbers, and the pages that it selects.
function search(t, to, query, isLong, render) {
  const input = h("input", { type: "search", placeholder: isLong ? "From key" : "Key prefix", "aria-label": "Find keys", oninput: () => pages.restart() });
  const pages = paged((from) => getData(to, {
    signal: t.signal,
    query: { ...query, limit: pageSize, [isLong ? "from" : "prefix"]: input.value, ...(from != null && { from: from.base64 ? from : keyText(from) }) },
  }), render);
  return [input, pages];
}

function scan(t) {
  const open = (g) => h("a", { href: link({ ...t.here, key: keyText(g.key) }) }, key(g.key));
  const [input, pages] = search(t, t.grains, {}, t.spec.key_type === "long", (items) => t.spec.query
    ? table(["Partition"], items.map((g) => [open(g)]), "No partition holds a window.")
    : table(["Key", "Value"], items.map((g) => [open(g), g.value == null ? h("span.muted", "only maps, lists or timers") : value(g.value)]), "No grains."));
  t.reload = pages.reload;
  return card(t.spec.query ? "Windows" : `Grains of ${t.spec.name}`, input, pages);
}

function windowOf(t, partition) {
  const filter = h("input", { type: "search", placeholder: "Filter, such as amount > 5", "aria-label": "Filter", onchange: () => pages.restart() });
  const pages = paged(async (skip = 0) => {
    const query = { key: partition, filter: filter.value, skip, limit: pageSize + 1 };
    const events = await collect(path`apps/${t.here.app}/queries/${t.spec.name}/events`, { query, signal: t.signal });
    return { items: events.slice(0, pageSize), next: events.length > pageSize ? skip + pageSize : null };
  }, (events) => table(["Time", "Event"], events.map((e) => [h("time", format.time(e.time)), value(e.payload)]), "The window holds no such events."));
  return card(crumbs(t, key(partition)), h("div.row", filter, h("button", { onclick: pages.reload }, "Refresh")), pages);
}

// The key goes in the query, since a browser would take "." and ".." out of a path.
function grain(t, place) {
  const at = { ...t.here, key: place.key };
  const read = (to, query) => getData(`${t.grains}/-${to}`, { query: { key: place.key, ...query }, signal: t.signal });
  const title = (part) => crumbs(t, h("a", { href: link(at) }, key(place.key)), part);
  if (place.map != null) {
    const [input, pages] = search(t, `${t.grains}/-`, { key: place.key, map: place.map }, false,
      (items) => table(["Key", "Value"], items.map((e) => [key(e.key), value(e.value)]), "No entries."));
    return { cards: card(title(place.map), input, pages), reload: pages.reload };
  }
  if (place.list != null) {
    const pages = paged((from) => read("", { list: place.list, from, limit: pageSize }),
      (items) => table([">Index", "Value"], items.map((item) => [item.index, value(item.value)]), "No items."));
    return { cards: card(title(place.list), null, pages), reload: pages.reload };
  }
  const own = h("div");
  const load = () => read("").then((g) => (g.value == null ? empty("It has no value.") : pretty(g.value)), problem).then((shown) => show(own, shown));
  const parts = paged((from) => read("/parts", { from, limit: pageSize }), (items) => table(["Kind", "Name", "Holds"], items.map((p) => partRow(at, p)), "None."));
  const reload = () => (load(), parts.reload());
  load();
  return { reload, cards: [card(crumbs(t, key(place.key)), h("button", { onclick: reload }, "Refresh"), own), card("Maps, lists and timers", null, parts)] };
}

function partRow(at, p) {
  if (p.length) {
    return [pill("", p.kind), h("a", { href: link({ ...at, [p.kind]: p.name }) }, key(p.name)), `${format.count(p.length)} ${p.kind === "map" ? "entries" : "items"}`];
  }
  const when = `${p.action} at ${format.time(p.due)}${p.every ? `, and every ${format.seconds(p.every / 1000)}` : ""}`;
  return [pill("", p.kind), key(p.name), [h("div", when), p.payload != null && value(p.payload)]];
}

function call(t, grainKey, reload) {
  return card("Call an action", null, form([
    field("Key", h("input", { name: "key", value: grainKey })),
    field("Action", h("select", { name: "action" }, t.spec.actions.map((name) => h("option", { value: name }, name)))),
    payloadField(""),
  ], "Call", async (given) => {
    const reply = await post(t.grains + path`/-/actions/${given.action}`, { query: { key: given.key }, body: given.payload });
    reload();
    return [pill("good", "Committed"), pretty(reply)];
  }));
}
