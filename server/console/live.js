import { get, path, poll } from "./api.js";

export const historyMillis = 120_000;
const smoothing = 3; // a rate spans this many samples, since counts move a commit at a time

export const edgeID = (e) => [e.from, e.to, e.name].join(" ");
export const actionID = (table, action) => `action/${table}/${action}`;
const sum = (numbers) => numbers.reduce((a, b) => a + b, 0);

// Estimates a quantile from the counts by bucket. The buckets grow geometrically, and so does the estimate in one.
function quantile(bounds, counts, q) {
  let rank = q * sum(counts);
  for (const [i, n] of counts.entries()) {
    if (n > 0 && rank <= n) {
      const low = bounds[i - 1] ?? bounds[0] / 2;
      return low * ((bounds[i] ?? low) / low) ** (rank / n);
    }
    rank -= n;
  }
  return null;
}

// Returns what happened between two answers of /activity.
function between(before, now) {
  const per = (a = 0, b = 0) => Math.max(b - a, 0) / ((now.time - before.time) / 1000);
  const gained = (a, b) => b.counts.map((n, i) => Math.max(n - (a?.counts[i] ?? 0), 0));
  const spread = (counts) => ({ p50: quantile(now.bounds, counts, 0.5), p99: quantile(now.bounds, counts, 0.99) });
  const was = new Map([...before.vertices.map((v) => [v.id, v]), ...before.edges.map((e) => [edgeID(e), e])]);
  const rates = new Map(now.edges.map((e) => [edgeID(e), { rate: per(was.get(edgeID(e))?.count, e.count) }]));
  const latencies = now.commits.counts.map(() => 0);
  const totals = { events: 0, turns: 0, failures: 0 };
  for (const v of now.vertices) {
    const old = was.get(v.id) ?? v;
    const own = { rate: per(old.count, v.count), failures: per(old.failures, v.failures) };
    if (v.latency) {
      const counts = gained(old.latency, v.latency);
      counts.forEach((n, i) => (latencies[i] += n));
      Object.assign(own, spread(counts));
      totals.turns += own.rate;
      totals.failures += own.failures;
    } else if (v.kind === "topic") {
      totals.events += own.rate;
    }
    rates.set(v.id, own);
  }
  return { ...totals, rates, turn: spread(latencies), commit: spread(gained(before.commits, now.commits)) };
}

// Follows one app, and keeps its last two minutes.
export class Live extends EventTarget {
  points = [];
  #samples = [];
  #stop = new AbortController();

  constructor(app) {
    super();
    this.app = app;
    poll(this.#stop.signal, () => this.refresh());
  }

  stop() {
    this.#stop.abort();
  }

  // Calls render now, if there is anything to show, and after each refresh.
  watch(signal, render) {
    this.addEventListener("change", render, { signal });
    if (this.activity || this.error) render();
  }

  async refresh() {
    const ask = (what) => get(path`apps/${this.app}/${what}`, { query: { timeout: "3s" }, signal: this.#stop.signal });
    const [activity, status] = await Promise.allSettled([ask("activity"), ask("status")]);
    this.error = activity.reason ?? status.reason;
    this.status = status.value;
    if (activity.value) this.#take(activity.value);
    this.dispatchEvent(new Event("change"));
  }

  #take(now) {
    const makeUp = (a) => `${a.nodes} ${a.shards}`;
    const earlier = this.#samples.filter((s) => makeUp(s) === makeUp(now) && s.time < now.time && s.time > now.time - 10_000);
    const point = { time: now.time, lag: this.status?.lag, parked: this.status?.parked, ...(earlier.length && between(earlier[0], now)) };
    this.#samples = [...earlier, now].slice(-smoothing);
    this.points = [...this.points.filter((p) => p.time > now.time - historyMillis && p.time < now.time), point];
    this.activity = now;
  }

  get now() {
    return this.points.at(-1) ?? {};
  }

  // Returns the rate, and for an action its latency, lag and blocked grains.
  of(id) {
    const own = (x) => actionID(x.table, x.action) === id;
    return {
      ...this.now.rates?.get(id),
      lag: sum(this.status?.subscriptions.filter(own).map((s) => s.lag) ?? []),
      blocked: this.status?.blocked.filter(own).length ?? 0,
    };
  }
}

export function health(status) {
  if (!status) return ["bad", "Not answering"];
  if (status.problems?.length) return ["bad", "Not running"];
  if (status.blocked_count) return ["bad", "Blocked grains"];
  return status.dead_count ? ["warn", "Dead letters"] : ["good", "Healthy"];
}
