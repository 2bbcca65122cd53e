import { h, show } from "./dom.js";
import { keyText } from "./api.js";

export const pageSize = 50;
const longestLine = 160;
const longestShown = 100_000;

export const card = (title, aside, ...body) => h("section.card", h("div.head", h("h2", title), aside), body);
export const pill = (tone, text) => h(`span.pill.${tone}`, text);
export const problem = (error) => error && error.name !== "AbortError" && h("p.problem", { role: "alert" }, error.message ?? error);
export const empty = (text) => h("p.empty", text);
export const key = (k) => (keyText(k) === "" ? h("i.muted", "empty key") : h("code.key", keyText(k)));

// A heading that begins with > is that of a column of numbers.
export function table(headings, rows, otherwise) {
  if (!rows.length) return empty(otherwise);
  const cell = (tag, i, content) => h(tag + (headings[i][0] === ">" ? ".number" : ""), [content]);
  return h("div.scroll", h("table",
    h("thead", h("tr", headings.map((heading, i) => cell("th", i, heading.replace(">", ""))))),
    h("tbody", rows.map((row) => h("tr", row.map((content, i) => cell("td", i, content)))))));
}

export function pretty(data) {
  const text = JSON.stringify(data, null, 2);
  return h("pre", text.slice(0, longestShown), text.length > longestShown && h("i.muted", "\n… the rest is not shown"));
}

// Shows JSON on one line, which unfolds if it is long.
export function value(data) {
  const text = JSON.stringify(data ?? null);
  if (text.length <= longestLine) return h(data == null ? "code.muted" : "code", text);
  return h("details", h("summary", h("code", text.slice(0, longestLine) + "…")), pretty(data));
}

export const headers = (all) => Object.entries(all).map(([name, text]) => h("div.header", `${name}: ${text}`));

// load(from) gives {items, next}. The element's reload() fetches the same page again, and restart() the first.
export function paged(load, render) {
  const element = h("div");
  let starts, latest;
  const go = async (trail) => {
    const mine = (latest = starts = trail);
    try {
      const { items, next } = await load(trail.at(-1));
      if (mine !== latest) return;
      if (!items.length && trail.length > 1 && next == null) return go(trail.slice(0, -1));
      show(element, render(items), (trail.length > 1 || next != null) && h("div.pager",
        h("span.muted", `Page ${trail.length}`),
        h("button", { disabled: trail.length === 1, onclick: () => go(trail.slice(0, -1)) }, "Previous"),
        h("button.next", { disabled: next == null, onclick: () => go([...trail, next]) }, "Next")));
    } catch (error) {
      if (mine === latest) show(element, problem(error));
    }
  };
  Object.assign(element, { reload: () => go([...starts]), restart: () => go([undefined]) });
  element.restart();
  return element;
}

// Calls submit with the fields by name, and shows what it returns or throws.
export function form(fields, verb, submit) {
  const outcome = h("output");
  const button = h("button.primary", verb);
  const onsubmit = async (event) => {
    event.preventDefault();
    button.disabled = true;
    outcome.replaceChildren();
    show(outcome, await submit(Object.fromEntries(new FormData(event.target))).catch(problem));
    button.disabled = false;
  };
  return h("form.stack", { onsubmit }, fields, button, outcome);
}

export const field = (label, control) => h("label", label, control);
export const payloadField = (example) => field("Payload, as JSON", h("textarea", { name: "payload", rows: 4, spellcheck: "false" }, example));

// A list of links down the left, with the chosen one's content beside it.
export const beside = (title, choices, ...content) => h("div.beside",
  h("nav.card.choices", { "aria-label": title }, h("h2", title), choices.map(({ href, name, note, current }) =>
    h("a", { href, "aria-current": current && "page" }, h("span", name), h("small", note)))),
  h("div.column", content));
