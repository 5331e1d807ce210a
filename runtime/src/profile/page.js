// Draws the profile's page. Text from the data reaches it only as text nodes or on a canvas.
"use strict";
const $ = (id) => document.getElementById(id);
const data = JSON.parse($("data").textContent);
const size = data.hosts.length;
const COLOURS = ["#2f6fd6", "#e8853a", "#2ba084", "#c8508f", "#d4b12f", "#7b6fd0"];
const HEAT = [[250, 236, 170], [244, 170, 80], [220, 80, 70], [140, 40, 120], [50, 25, 110]];
const dark = matchMedia("(prefers-color-scheme: dark)");

const range = (from, to) => Array.from({ length: to - from }, (_, at) => from + at);
const sum = (values) => values.reduce((total, value) => total + value, 0);
const most = (values) => values.reduce((top, value) => Math.max(top, value), 0);
const count = (value) => value.toLocaleString("en");
const rounded = (value) => value.toFixed((value < 99.95) + (value < 9.995));
const share = (part, whole) => (whole > 0 ? (100 * part) / whole : 0).toFixed(1) + "%";
const ranks = (from, to) => (to - from > 1 ? `ranks ${from}–${to - 1}` : `rank ${from}`);
const style = (name) => getComputedStyle(document.body).getPropertyValue(name);

function seconds(time) {
  if (time <= 0) return "0";
  return time < 1e-3 ? rounded(time * 1e6) + " µs" : time < 1 ? rounded(time * 1e3) + " ms" : rounded(time) + " s";
}

function bytes(value) {
  const power = Math.floor(Math.log2(value || 1) / 10), number = value / 1024 ** power;
  return `${Number.isInteger(number) ? number : rounded(number)} ${["B", "KiB", "MiB", "GiB", "TiB", "PiB", "EiB"][power]}`;
}

function element(tag, children = [], properties = {}) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

function fill(id, heads, rows) {
  const row = (tag) => (cells) => element("tr", cells.map((cell) => element(tag, [cell].flat())));
  $(id).replaceChildren(row("th")(heads), ...(rows.length ? rows : [["none"]]).map(row("td")));
}

function bar(part, whole) {
  return element("span", [element("i", [], { style: `width: ${share(part, whole)}` })], { className: "bar" });
}

/** Clears a canvas, and gives its pen and its size in CSS pixels. */
function surface(id) {
  const canvas = $(id), { width, height } = canvas.getBoundingClientRect();
  const pen = canvas.getContext("2d", { willReadFrequently: true });
  [canvas.width, canvas.height] = [width, height].map((length) => Math.round(length * devicePixelRatio));
  pen.scale(devicePixelRatio, devicePixelRatio);
  Object.assign(pen, { font: "12px system-ui, sans-serif", textBaseline: "middle" });
  return { pen, width, height };
}

function label(pen, text, x, y, textAlign) {
  Object.assign(pen, { fillStyle: style("--soft"), textAlign }).fillText(text, x, y);
}

/** Round ranks from `from` up to `to`, no more than fit `length` pixels. */
function ticks(from, to, length) {
  const step = 2 ** Math.max(0, Math.ceil(Math.log2(((to - from) * 44) / length)));
  return range(Math.ceil(from / step), Math.ceil(to / step)).map((at) => at * step);
}

function tip(event, lines) {
  const box = Object.assign($("tip"), { hidden: !lines, textContent: lines?.join("\n") });
  box.style.left = Math.max(0, Math.min(event.clientX + 14, innerWidth - box.offsetWidth - 20)) + "px";
  box.style.top = Math.min(event.clientY + 14, innerHeight - box.offsetHeight - 4) + "px";
}

function showFigures() {
  const { run, inside, outside } = data, hosts = new Set(data.hosts).size;
  $("command").textContent = data.command;
  document.title = "MPI profile: " + data.command;
  const figures = [
    [count(size), `rank${size > 1 ? "s" : ""} on ${count(hosts)} host${hosts > 1 ? "s" : ""}`],
    [seconds(run.mean), "from MPI_Init to MPI_Finalize"],
    [share(inside.mean, run.mean), `in MPI, from ${share(inside.least[0], run.mean)} to ${share(inside.most[0], run.mean)} by rank`],
    [share(outside.most[0] - outside.mean, outside.mean), `imbalance: rank ${outside.most[1]} computes this much longer than the mean`],
  ];
  $("figures").append(...figures.map(([value, words]) => element("div", [element("b", [value]), element("span", [words])])));
}

function showFunctions(limit) {
  const ofRank = ([time, rank]) => [seconds(time), element("small", [` (${rank})`])];
  const row = ({ name, calls, bytes: sent, time }) => [
    name, [share(time.mean, data.run.mean), bar(time.mean, data.functions[0].time.mean)], seconds(time.mean),
    ofRank(time.least), ofRank(time.most), count(calls), seconds((time.mean * size) / calls), sent ? bytes(sent) : "",
  ];
  const heads = ["function", "share of the run", "mean", "least (rank)", "most (rank)", "calls", "each call", "data"];
  fill("functions", heads, data.functions.slice(0, limit).map(row));
  Object.assign($("more"), { hidden: data.functions.length <= limit, textContent: `Show all ${data.functions.length}` });
}

function showSizes() {
  const tops = data.kinds.map((_, kind) => most(data.sizes.map(([, counts]) => counts[kind])));
  const kinds = range(0, tops.length).filter((kind) => tops[kind]);
  const cell = (calls, kind) => (calls ? [count(calls), bar(calls, tops[kind])] : "");
  const row = ([name, counts]) => [name, ...kinds.map((kind) => cell(counts[kind], kind))];
  fill("sizes", ["size", ...kinds.map((kind) => data.kinds[kind])], data.sizes.map(row));
}

/** The parts of each rank's bar, from the bottom up. */
function layers() {
  const chosen = $("shown").selectedIndex - 2, named = COLOURS.length - 1;
  const outside = { name: "outside MPI", colour: style("--rest"), micros: data.outsideMicros };
  const of = (at) => ({ name: data.functions[at].name, colour: COLOURS[Math.min(at, named)], micros: data.functionMicros[at] });
  if (chosen >= -1) return [chosen < 0 ? outside : of(chosen)];
  const rest = data.functionMicros.slice(named), micros = range(0, size).map((rank) => sum(rest.map((it) => it[rank])));
  const others = rest.length ? [{ name: "other functions", colour: COLOURS[named], micros }] : [];
  return [outside, ...range(0, Math.min(named, data.functions.length)).map(of), ...others];
}

function showRanks() {
  const { pen, width, height } = surface("ranks"), parts = layers(), left = 64, top = 8, floor = height - 22;
  const group = Math.ceil(size / ((width - left) / 2)), step = (width - left) / Math.ceil(size / group);
  // An average would hide the one slow rank of a group.
  const standsFor = (from) => range(from, Math.min(size, from + group))
    .reduce((best, rank) => (parts[0].micros[rank] > parts[0].micros[best] ? rank : best));
  const shown = range(0, Math.ceil(size / group)).map((at) => standsFor(at * group));
  const peak = most(shown.map((rank) => sum(parts.map((part) => part.micros[rank])))) || 1;
  const gap = step > 6 ? step / 6 : 0, snap = (x) => Math.round(x * devicePixelRatio) / devicePixelRatio;
  for (const quarter of range(0, 5)) {
    const y = floor - ((floor - top) * quarter) / 4;
    label(pen, seconds((peak * quarter) / 4e6), left - 8, y, "right");
    Object.assign(pen, { fillStyle: style("--line") }).fillRect(left, y, width - left, 1);
  }
  shown.forEach((rank, at) => parts.reduce((y, part) => {
    const tall = ((floor - top) * part.micros[rank]) / peak, x = snap(left + at * step + gap / 2);
    Object.assign(pen, { fillStyle: part.colour }).fillRect(x, y - tall, snap(left + (at + 1) * step - gap / 2) - x, tall);
    return y - tall;
  }, floor));
  ticks(0, size, width - left).forEach((rank) => label(pen, rank, left + ((rank + 0.5) / group) * step, floor + 13, "center"));
  const key = (part) => element("span", [element("i", [], { className: "key", style: `background: ${part.colour}` }), part.name]);
  $("legend").replaceChildren(...parts.map(key));
  $("bars").textContent = group > 1 ? `Of every ${group} ranks, the one with the most time in the lowest part is shown.` : "";
  $("ranks").onmousemove = (event) => {
    const rank = shown[Math.floor((event.offsetX - left) / step)];
    const line = (part) => `${part.name}: ${seconds(part.micros[rank] / 1e6)}`;
    tip(event, rank === undefined ? null : [`rank ${rank} on ${data.hosts[rank]}`, ...parts.map(line)]);
  };
}

const side = Math.ceil(size / data.group);
const WHOLE = { row: 0, column: 0, span: side };
let view = WHOLE;

/** The most is darkest on a light page, and lightest on a dark one. */
function heat(level) {
  const at = (dark.matches ? 0.85 * (1 - level) : level) * (HEAT.length - 1), low = Math.min(Math.floor(at), HEAT.length - 2);
  return HEAT[low].map((value, channel) => Math.round(value + (HEAT[low + 1][channel] - value) * (at - low)));
}

function showTraffic() {
  const isChosen = (kind) => $("kind").value === "all" || $("kind").value === data.kinds[kind];
  const grids = [new Float64Array(side * side), new Float64Array(side * side)], measure = $("measure").selectedIndex;
  for (let at = 0; at < data.cells.length; at += 5) {
    const cell = data.cells[at + 1] * side + data.cells[at + 2];
    if (isChosen(data.cells[at])) grids.forEach((grid, which) => (grid[cell] += data.cells[at + 3 + which]));
  }
  const { row, column, span } = view, cellAt = (at) => (row + Math.floor(at / span)) * side + column + (at % span);
  const values = range(0, span * span).map((at) => grids[measure][cellAt(at)]);
  const high = most(values), low = values.reduce((least, value) => (value ? Math.min(least, value) : least), high);
  const image = new ImageData(span, span), tile = element("canvas", [], { width: span, height: span });
  const level = (value) => (high > low ? Math.log(value / low) / Math.log(high / low) : 1);
  values.forEach((value, at) => value && image.data.set([...heat(level(value)), 255], 4 * at));
  tile.getContext("2d").putImageData(image, 0, 0);

  const { pen, width } = surface("map"), left = 58, top = 42, length = width - left - 14, step = length / span;
  Object.assign(pen, { fillStyle: style("--page") }).fillRect(left, top, length, length);
  Object.assign(pen, { imageSmoothingEnabled: step * devicePixelRatio < 1 }).drawImage(tile, left, top, length, length);
  pen.fillStyle = style("--card");
  for (const at of step > 12 ? range(1, span) : []) {
    pen.fillRect(Math.round(left + at * step), top, 1, length);
    pen.fillRect(left, Math.round(top + at * step), length, 1);
  }
  const marks = (first) => ticks(first * data.group, Math.min(size, (first + span) * data.group), length)
    .map((rank) => [rank, ((rank + 0.5) / data.group - first) * step]);
  marks(column).forEach(([rank, x]) => label(pen, rank, left + x, top - 10, "center"));
  marks(row).forEach(([rank, y]) => label(pen, rank, left - 6, top + y, "right"));
  label(pen, "to rank", left + length / 2, 10, "center");
  pen.rotate(-Math.PI / 2);
  label(pen, "from rank", -top - length / 2, 8, "center");
  pen.rotate(Math.PI / 2);

  $("scale").style.background = `linear-gradient(90deg, ${range(0, 9).map((at) => `rgb(${heat(at / 8)})`)})`;
  [low, high].forEach((value, at) => ($("ends").children[at].textContent = [bytes, count][measure](value)));
  $("whole").hidden = span === side;
  $("hint").hidden = span < side || side <= 16;
  const pair = ([kind, from, to, sent, messages]) => [[`${from} → ${to} `, element("small", [data.kinds[kind]])], bytes(sent), count(messages)];
  fill("pairs", ["ranks", "data", "messages"], data.pairs.filter(([kind]) => isChosen(kind)).slice(0, 10).map(pair));
  follow({ pen, left, top, step, grids });
}

/** Lets the pointer read the map and zoom into it. */
function follow({ pen, left, top, step, grids }) {
  const map = $("map"), drawn = pen.getImageData(0, 0, map.width, map.height);
  const cellOf = (event) => [event.offsetY - top, event.offsetX - left].map((offset) => Math.floor(offset / step));
  const isInside = (cell) => cell.every((at) => at >= 0 && at < view.span);
  const square = (from, to) => {
    const span = Math.min(view.span, most(from.map((at, axis) => Math.abs(to[axis] - at))) + 1);
    const corner = from.map((at, axis) => Math.max(0, Math.min(to[axis] < at ? at - span + 1 : at, view.span - span)));
    return [...corner, span];
  };
  const ranksOf = (at) => ranks(at * data.group, Math.min(size, (at + 1) * data.group));
  let start = null;
  map.onpointerdown = (event) => {
    start = isInside(cellOf(event)) ? cellOf(event) : null;
    map.setPointerCapture(event.pointerId);
  };
  map.onpointermove = (event) => {
    const cell = cellOf(event), [row, column] = [view.row + cell[0], view.column + cell[1]];
    const [sent, messages] = grids.map((grid) => grid[row * side + column]);
    tip(event, isInside(cell) ? [`${ranksOf(row)} → ${ranksOf(column)}`, `${bytes(sent)} in ${count(messages)} messages`] : null);
    if (!start) return;
    const [y, x, span] = square(start, cell);
    pen.putImageData(drawn, 0, 0);
    Object.assign(pen, { strokeStyle: style("--accent"), lineWidth: 2 }).strokeRect(left + x * step, top + y * step, span * step, span * step);
  };
  map.onpointerup = (event) => {
    const [y, x, span] = start ? square(start, cellOf(event)) : [];
    if (span > 1) view = { row: view.row + y, column: view.column + x, span };
    showTraffic();
  };
}

const options = (names) => names.map((name) => element("option", [name]));
$("shown").append(...options(["all time", "outside MPI", ...data.functions.map(({ name }) => name)]));
$("kind").append(...options(["all", ...data.kinds.filter((_, kind) => data.pairs.some((pair) => pair[0] === kind))]));
$("cells").textContent = data.group > 1 ? `A cell sums what ${data.group} ranks send to ${data.group} ranks.` : "";
$("shown").onchange = showRanks;
$("kind").onchange = $("measure").onchange = showTraffic;
$("more").onclick = () => showFunctions(Infinity);
$("whole").onclick = () => {
  view = WHOLE;
  showTraffic();
};
$("ranks").onmouseleave = $("map").onpointerleave = (event) => tip(event, null);
showFigures();
showFunctions(12);
showSizes();
onresize = dark.onchange = () => [showRanks, showTraffic].forEach((show) => show());
onresize();
