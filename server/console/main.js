// The page's address holds all that says what is shown: #app=bank&tab=tables&table=accounts&key=ann.
import { get, signOut } from "./api.js";
import { h, link, show } from "./dom.js";
import { failures } from "./failures.js";
import { apps, cluster } from "./home.js";
import { health, Live } from "./live.js";
import { overview } from "./overview.js";
import { tables } from "./tables.js";
import { topics } from "./topics.js";
import { pill, problem } from "./widgets.js";

const appViews = new Map(Object.entries({ overview, tables, topics, failures }));
let live;
let leave = new AbortController();

function drawTabs({ app, tab }) {
  const item = (place, current, ...content) => h("a", { href: link(place), "aria-current": current && "page" }, content);
  const trouble = live?.status && live.status.blocked_count + live.status.dead_count;
  show(document.getElementById("tabs"), app && [
    h("span.app", h("b", app), live.status && h("small", `v${live.status.version}`)),
    [...appViews.keys()].map((name) => item({ app, tab: name }, name === tab, name, name === "failures" && trouble > 0 && h("span.badge", trouble))),
    (live.status || live.error) && pill(...health(live.status)),
  ]);
  show(document.getElementById("global"),
    item({ tab: "apps" }, !app && tab !== "cluster", "apps"),
    item({ tab: "cluster" }, tab === "cluster", "cluster"),
    h("a", { href: "openapi.json" }, "API"),
    Boolean(sessionStorage.token) && h("button", { onclick: signOut }, "Sign out"));
}

async function navigate() {
  const place = Object.fromEntries(new URLSearchParams(location.hash.slice(1)));
  const root = h("div.column");
  leave.abort();
  const { signal } = (leave = new AbortController());
  document.getElementById("view").replaceChildren(root);
  document.title = place.app ? `${place.app} · Grainmill` : "Grainmill";
  if (live?.app !== place.app) {
    live?.stop();
    live = place.app ? new Live(place.app) : undefined;
  }
  try {
    if (!location.hash) {
      const { items } = await get("apps", { signal });
      return location.replace(link(items.length === 1 ? { app: items[0].app } : { tab: "apps" }));
    }
    if (place.app && !appViews.has(place.tab)) place.tab = "overview";
    drawTabs(place);
    live?.watch(signal, () => drawTabs(place));
    await (place.app ? appViews.get(place.tab) : place.tab === "cluster" ? cluster : apps)(root, { place, live, signal });
  } catch (error) {
    show(root, problem(error));
  }
}

addEventListener("hashchange", navigate);
navigate();
