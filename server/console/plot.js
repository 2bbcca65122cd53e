import { h, svg } from "./dom.js";
import { historyMillis } from "./live.js";
import { card } from "./widgets.js";

const [width, height, left, top, bottom] = [320, 132, 46, 8, 20];

function roundUp(n) {
  const power = 10 ** Math.floor(Math.log10(n));
  return [1, 2, 3, 4, 6, 8, 10].map((step) => step * power).find((bound) => bound >= n);
}

// Each series is a name and a function of a point. The line breaks where that gives nothing.
export function plot(title, points, format, series, least) {
  const end = points.at(-1).time;
  const span = Math.min(Math.max(Math.ceil((end - points[0].time) / 30_000), 1) * 30_000, historyMillis);
  const most = roundUp(Math.max(least, ...series.flatMap(([, read]) => points.map((p) => read(p) ?? 0))));
  const x = (time) => (width - ((end - time) / span) * (width - left)).toFixed(1);
  const y = (n) => (height - bottom - (n / most) * (height - bottom - top)).toFixed(1);
  const line = (read) => points.map((p, i) => {
    const joined = i > 0 && read(points[i - 1]) != null && p.time - points[i - 1].time < 10_000;
    return read(p) == null ? "" : `${joined ? "L" : "M"}${x(p.time)} ${y(read(p))}h0`;
  }).join("");
  const legend = series.map(([name, read], i) => h(`span.legend.series${i}`, name + " ", h("b", format(read(points.at(-1))))));
  return card(title, null, h("div.legends", legend), svg("svg.plot", { viewBox: `0 0 ${width} ${height}`, role: "img", "aria-label": title },
    [0, most / 2, most].map((n) => [
      svg("line", { x1: left, x2: width, y1: y(n), y2: y(n) }),
      svg("text.end", { x: left - 6, y: y(n), dy: 3 }, n ? format(n) : "0"),
    ]),
    svg("text", { x: left, y: height - 4 }, `${span / 1000} s ago`),
    svg("text.end", { x: width, y: height - 4 }, "now"),
    series.map(([, read], i) => svg(`path.series${i}`, { d: line(read) })).reverse()));
}
