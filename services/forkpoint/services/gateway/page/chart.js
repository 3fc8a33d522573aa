// One patient's MAP, regions and treatments on one axis of time.

import { clock, element } from "./dom.js";

const HOUR = 3600000, LEFT = 34, TOP = 16, HEIGHT = 150, LANE = 30;

export function chart(course, now, width) {
  const end = +new Date(now), start = Math.max(+new Date(course.patient.admitted), end - 72 * HOUR);
  const values = course.map.map((point) => point.value);
  const low = Math.min(45, ...values) - 5, high = Math.max(100, ...values) + 5;
  const x = (time) => LEFT + ((width - LEFT - 8) * (new Date(time) - start)) / Math.max(end - start, 1);
  const y = (value) => TOP + (HEIGHT * (high - value)) / (high - low);
  const text = (across, down, words, anchor = "start") => element("svg:text", { x: across, y: down, "text-anchor": anchor }, words);
  const box = (from, to, top, height, kind, title) =>
    element("svg:rect", { x: x(from), y: top, width: Math.max(3, x(to) - x(from)), height, class: kind }, element("svg:title", {}, title));
  const parts = [text(0, 10, "MAP, mmHg. Shading is a decision region.")];

  for (const span of course.regions) {
    parts.push(box(span.start, span.end, TOP, HEIGHT, "span", `Region ${span.region}`));
    if (x(span.end) - x(span.start) > 9) parts.push(text(x(span.start) + 2, TOP + 11, span.region));
  }
  for (const level of [50, 65, 80, 100]) {
    parts.push(element("svg:line", { x1: LEFT, x2: width, y1: y(level), y2: y(level), class: level === 65 ? "limit" : "rule" }));
    parts.push(text(LEFT - 5, y(level) + 4, level, "end"));
  }
  // The line breaks where two hours passed with no reading.
  const path = course.map.map((point, n) => {
    const joined = n && new Date(point.time) - new Date(course.map[n - 1].time) < 2 * HOUR;
    return `${joined ? "L" : "M"}${x(point.time).toFixed(1)} ${y(point.value).toFixed(1)}`;
  });
  parts.push(element("svg:path", { d: path.join(""), class: "trace" }));
  for (const point of course.map.length < 120 ? course.map : course.map.slice(-1)) {
    parts.push(element("svg:circle", { cx: x(point.time), cy: y(point.value), r: 2, class: "dot" }));
  }

  let top = TOP + HEIGHT + 4;
  const lane = (name, marks) => {
    parts.push(text(LEFT, top + 11, name), ...marks(top + 15));
    top += LANE;
  };
  const volume = course.fluids.reduce((sum, point) => sum + point.value, 0);
  lane(`Fluids: ${Math.round(volume)} mL`, (at) => course.fluids.map((it) => box(it.time, it.time, at, 12, "fluid", `${it.value} mL`)));
  for (const [drug, rates] of Object.entries(course.vasopressors)) {
    const last = rates.at(-1).value, state = last === 0 ? "stopped" : last === null ? "running" : `running at ${+last.toPrecision(2)}`;
    const running = (it, n, at) => box(it.time, rates[n + 1]?.time ?? end, at, 12, "drug", `${it.value ?? "unknown rate"}`);
    lane(`${drug}: ${state}`, (at) => rates.flatMap((it, n) => (it.value === 0 ? [] : [running(it, n, at)])));
  }
  const every = [0.25, 0.5, 1, 2, 3, 6, 12, 24].find((hours) => (end - start) / (hours * HOUR) < width / 70) * HOUR;
  for (let time = Math.ceil(start / every) * every; time < end; time += every) {
    if (x(time) < width - 18) parts.push(text(x(time), top + 12, clock(time), "middle"));
  }
  return element("svg:svg", { viewBox: `0 0 ${width} ${top + 18}`, role: "img", "aria-label": "MAP, regions and treatments over time" }, parts);
}
