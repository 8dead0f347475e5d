// The canvas: a lane for each node, or for each of its threads and tasks, with bars above and the lesser events as ticks below.

const canvas = document.getElementById("canvas");
const pen = canvas.getContext("2d");
const [AXIS, CHANCE, ROW, TICKS, PAD, LONGEST_LABEL] = [26, 64, 29, 22, 5, 520];
// A lane has up to so many rows to make room for labels, and up to so many to keep bars apart.
const [LABEL_ROWS, MOST_ROWS] = [4, 40];
// A row that only keeps bars apart has no room for labels while the whole run is in view.
const THIN_ROW = 11;
// Up to this many bars, each gets room for its label. Beyond it, labels appear as the view zooms in.
const ROOMY = 200;
// Up to this many bars keep their labels even if the lanes then need more than their share of the window.
const [FEW, SHARE] = [60, 0.54];
const FONT = "12px Inter, system-ui, sans-serif";
const TONES = {
  begin: "operation", end: "operation", deadline: "deadline", lease: "deadline", fault: "fault", heal: "fault", choice: "fault",
  failure: "failure", send: "message", receive: "message", note: "ink",
};

const scene = { lanes: new Map(), arrows: [], gutter: 0, width: 0, height: 0, from: 0, to: 1, colours: {}, targets: [] };

const toX = (at) => scene.gutter + ((at - scene.from) / (scene.to - scene.from)) * (scene.width - scene.gutter);
const fromX = (x) => scene.from + ((x - scene.gutter) / (scene.width - scene.gutter)) * (scene.to - scene.from);
const tone = ({ kind, isCrash }) => (isCrash ? "crash" : (TONES[kind] ?? "faint"));
const isZoomed = () => view.shown.length > 0 && scene.to - scene.from < 0.99 * (extent()[1] - extent()[0]);

function readColours() {
  for (const name of ["paper", "panel", "rule", "faint", "ink", "selected", "match", "crash", ...Object.values(TONES)]) {
    canvas.style.color = `var(--${name})`;
    scene.colours[name] = getComputedStyle(canvas).color;
  }
}

/** The bar that an event begins, or a dot if it has no length, or null if it is only a tick. */
function barOf(event, end) {
  const start = place(event);
  const bar = { event, start, end: start, label: event.text, tone: tone(event), open: false };
  const closing = { end: event.answer ? place(event.answer) : end, open: !event.answer };
  if (event.remarks.length && !["begin", "fault", "failure"].includes(event.kind)) {
    const label = event.remarks.map((remark) => remark.label).join("; ");
    return { ...bar, label, tone: event.kind === "run" ? "operation" : bar.tone === "faint" ? "ink" : bar.tone };
  }
  switch (event.kind) {
    case "begin": {
      const { kind, text } = event.answer ?? event;
      const label = kind === "fault" ? `${event.text} -> ${text}` : text;
      return { ...bar, ...closing, label, tone: evidence.has(event) ? "failure" : kind === "idle" ? "faint" : bar.tone };
    }
    case "fault":
      return event.answer || event.lasts ? { ...bar, ...closing } : bar;
    case "lease":
    case "deadline": {
      if (event.kind === "lease" && event.until <= event.time) return null;
      const renewed = event.renewal?.time < event.until && (event.kind === "lease" || isShown(event.renewal));
      const label = event.kind === "lease" || event.until === null ? describe(event) : `${event.text}, due at ${seconds(event.until, 3)}`;
      const until = Math.max(start, renewed ? place(event.renewal) : placeOfTime(event.until));
      return { ...bar, end: until, label, expires: !renewed && event.until <= events.at(-1).time };
    }
    case "failure":
      return { ...bar, label: `${run.failure?.check} fails` };
    case "note":
      return bar;
    default:
      return null;
  }
}

/** The lanes of the shown events. Those of the nodes that the story is about come first. */
function makeLanes() {
  const found = new Map(view.shown.map((event) => [laneName(event), event.node]));
  const parts = new Map();
  for (const event of [...story].filter(Boolean)) parts.set(event.node, (parts.get(event.node) ?? 0) + 1);
  const weight = (node) => (nodes.length > 4 ? (node === failure?.node ? Infinity : (parts.get(node) ?? 0)) : 0);
  const order = ([a, ofA], [b, ofB]) => (ofA === ofB ? byName(a.replace(" ", "z"), b.replace(" ", "z")) : weight(ofB) - weight(ofA) || byName(ofA, ofB));
  return new Map([...found].sort(order).map(([name, node]) => [name, { node, bars: [], rows: [], ticks: [], turns: [] }]));
}

/** Sorts the shown events into lanes and rows, and shows all of them. */
function layOut() {
  pen.font = `600 ${FONT}`;
  scene.lanes = makeLanes();
  scene.gutter = Math.min(160, Math.max(88, ...[...scene.lanes.keys()].map((name) => pen.measureText(name).width + 40)));
  scene.width = canvas.clientWidth;
  pen.font = FONT;
  [scene.from, scene.to] = extent();
  scene.arrows = [];
  for (const event of view.shown) {
    const [lane, bar] = [laneOf(event), barOf(event, scene.to)];
    const linked = event.asked && isShown(event.asked);
    if (bar) lane.bars.push(bar);
    else if (event.kind === "receive" || !linked) lane.ticks.push({ event, start: place(event) });
    if (event.kind === "receive" && linked) scene.arrows.push({ event, start: place(event.asked), end: place(event) });
    if (event.kind === "run" && view.opened.has(event.node)) lane.turns.push({ event, start: place(event), end: place(event.last ?? event) });
  }
  scene.isRoomy = [...scene.lanes.values()].reduce((count, lane) => count + lane.bars.length, 0) <= ROOMY;
  scene.lanes.forEach((lane) => pack(lane, scene.isRoomy));
  measure();
}

const laneOf = (event) => scene.lanes.get(laneName(event));

/** The top and the bottom of an event's bar or tick. If its whole lane fits in `room`, those of that. */
function heightsOf(event, room) {
  const lane = laneOf(event);
  if (lane.height <= room) return [lane.top, lane.top + lane.height];
  const row = lane.rows.findIndex((bars) => bars.some((bar) => bar.event === event || bar.event === event.asked));
  const top = row < 0 ? lane.baseline - 10 : lane.top + PAD + row * scene.row;
  return [top, top + (row < 0 ? 20 : scene.row)];
}

/** Gives the lanes their heights. Rows are thin while so many bars are in view that labels would crowd lanes out. */
function measure() {
  const isIn = (bar) => bar.end >= scene.from && bar.start <= scene.to;
  const bars = [...scene.lanes.values()].reduce((count, lane) => count + lane.bars.filter(isIn).length, 0);
  const rowsOf = (lane) => lane.rows.findLastIndex((row) => row.some(isIn)) + 1;
  const tall = [...scene.lanes.values()].reduce((height, lane) => height + rowsOf(lane) * ROW + TICKS + 2 * PAD, AXIS);
  scene.row = bars > ROOMY || (bars > FEW && tall > innerHeight * SHARE) ? THIN_ROW : ROW;
  scene.height = AXIS + (run.explanation ? CHANCE : 0);
  for (const lane of scene.lanes.values()) {
    lane.top = scene.height;
    // Arrows need some height to be read.
    const rows = Math.max(rowsOf(lane), scene.arrows.length && scene.lanes.size <= 6 ? 1 : 0);
    lane.height = Math.max(26, PAD + rows * scene.row + (lane.ticks.length ? (scene.row === ROW ? TICKS + 8 : TICKS - 4) : PAD));
    lane.baseline = lane.top + lane.height - 10;
    scene.height += lane.height;
  }
  const size = [scene.width, scene.height].map((length) => Math.round(length * devicePixelRatio));
  if (canvas.width !== size[0] || canvas.height !== size[1]) {
    canvas.style.height = `${scene.height}px`;
    [canvas.width, canvas.height] = size;
  }
}

/** Puts each bar in the first row with room for it. Bars that are apart here are apart at any zoom. */
function pack(lane, withLabels) {
  const ends = [];
  for (const bar of lane.bars) {
    const width = withLabels ? Math.min(LONGEST_LABEL, pen.measureText(bar.label).width) + 14 : 0;
    const [start, end] = [toX(bar.start), toX(bar.end)];
    const left = Math.min(start, scene.width - width);
    // A bar may begin where another ends, but a dot would hide that end or another dot.
    const isFree = (row) => row.bar < start || (row.bar === start && start < end && !row.isDot);
    let row = ends.findIndex((row) => row.label <= left && isFree(row));
    // A shortened label is better than another row, and another row is better than two bars on top of each other.
    if (row < 0 && ends.length >= LABEL_ROWS) row = ends.findIndex(isFree);
    if (row < 0) row = Math.min(ends.length, MOST_ROWS - 1);
    ends[row] = { bar: Math.max(end, ends[row]?.bar ?? end), label: Math.max(end, left + width), isDot: start === end };
    (lane.rows[row] ??= []).push(bar);
  }
}

function fill(colour, x, y, width, height, alpha = 1, radius = 0) {
  Object.assign(pen, { fillStyle: scene.colours[colour], globalAlpha: alpha });
  if (radius && width > 3) {
    pen.beginPath();
    pen.roundRect(x, y, width, height, radius);
    pen.fill();
  } else {
    pen.fillRect(x, y, width, height);
  }
  pen.globalAlpha = 1;
}

function stroke(colour, points, dashes = [], lineWidth = 1) {
  Object.assign(pen, { strokeStyle: scene.colours[colour], lineWidth });
  pen.setLineDash(dashes);
  pen.beginPath();
  for (const [x, y] of points) pen.lineTo(x, y);
  pen.stroke();
}

/** Writes as much of the text as fits. */
function write(colour, text, x, y, room = Infinity) {
  if (room < 28) return;
  text = text.slice(0, 200);
  for (let width; (width = pen.measureText(text).width) > room && text.length > 2; ) {
    text = `${text.slice(0, Math.min(text.length - 2, (text.length * room) / width))}…`;
  }
  pen.fillStyle = scene.colours[colour];
  pen.fillText(text, x, y);
}

/** Calls `paint` with the screen edges of each item in view, skipping those that would add no pixel. */
function inView(items, paint) {
  let painted = -Infinity;
  items.forEach((item, index) => {
    const [left, right] = [toX(item.start), toX(item.end ?? item.start)];
    const notable = item.event.kind === "failure" || item.event === view.selected;
    if (right < scene.gutter || left > scene.width || (Math.abs(right - painted) < 1.5 && !notable)) return;
    painted = right;
    const next = index + 1 < items.length ? toX(items[index + 1].start) : Infinity;
    paint(item, Math.max(left, scene.gutter - 8), Math.min(right, scene.width + 8), next);
  });
}

/** The places of the axis's marks, with their labels. */
function marks() {
  const found = [];
  const wanted = (scene.to - scene.from) / ((scene.width - scene.gutter) / (view.axis === "time" ? 120 : 72));
  const power = 10 ** Math.floor(Math.log10(wanted));
  const round = [1, 2, 5, 10].map((factor) => factor * power).find((gap) => gap >= wanted);
  const gap = view.axis === "time" ? round : Math.max(1, round);
  const decimals = Math.max(0, -Math.floor(Math.log10(gap) + 1e-9));
  for (let n = Math.max(0, Math.ceil(scene.from / gap)); n * gap <= scene.to; n++) {
    found.push([toX(n * gap), view.axis === "time" ? seconds(n * gap, decimals) : `${view.shown[n * gap]?.step ?? ""}`]);
  }
  return found;
}

/** The axis stays at the top, however far the lanes are scrolled. */
function drawAxis() {
  const top = canvas.parentElement.scrollTop;
  pen.font = FONT;
  fill("paper", 0, top, scene.width, AXIS);
  for (const [x, label] of marks()) write("faint", label, x - pen.measureText(label).width / 2, top + 16);
  fill("panel", 0, top, scene.gutter, AXIS);
  fill("rule", 0, top + AXIS, scene.width, 1);
  write("faint", view.axis, 18, top + 16);
}

function drawChance() {
  const { chances, continuations } = run.explanation;
  const toY = (failed) => AXIS + CHANCE - 8 - (failed / continuations) * (CHANCE - 26);
  // A count holds from the last step that was kept.
  const points = chances.map(({ step, failed }) => [step ? toX(place(atStep(step - 1) ?? events.at(-1))) : toX(extent()[0]), toY(failed)]);
  if (!points.length) return;
  const stairs = points.flatMap(([x, y], index) => [[x, y], [points[index + 1]?.[0] ?? toX(extent()[1]), y]]);
  stroke("failure", stairs, [], 1.5);
  pen.lineTo(stairs.at(-1)[0], toY(0));
  pen.lineTo(stairs[0][0], toY(0));
  Object.assign(pen, { fillStyle: scene.colours.failure, globalAlpha: 0.1 });
  pen.fill();
  pen.globalAlpha = 1;
  let labelled = null;
  points.forEach(([x, y], index) => {
    const [{ failed }, room] = [chances[index], stairs[2 * index + 1][0] - x];
    if (room < 40 || failed === labelled) return;
    write("failure", `${Math.round((100 * failed) / continuations)}%`, Math.max(x, scene.gutter) + 5, y - 4);
    labelled = failed;
  });
}

/** What reaches beyond a bar's own row: a fault's shade, a deadline's line, the failure's line. */
function drawBackdrop(lane) {
  inView(lane.turns, (_, left, right) => fill("operation", left - 6, lane.top + 2, right - left + 12, lane.height - 3, 0.09, 5));
  for (const row of lane.rows) {
    inView(row.filter((bar) => bar.event.kind !== "begin" && bar.event.kind !== "note"), (bar, left, right) => {
      if (bar.event.kind === "fault" && right > left) fill(bar.tone, left, lane.top, right - left, lane.height, 0.11);
      if (bar.event.kind === "failure") fill("failure", left - 1, AXIS, 2, scene.height);
      // A line for each of a thousand leases would hide everything else.
      if (bar.expires && right - left > 12) stroke("deadline", [[right, AXIS], [right, scene.height]], [4, 4]);
    });
  }
}

function drawLane(lane) {
  lane.rows.forEach((row, index) => {
    const top = lane.top + PAD + index * scene.row;
    let written = scene.gutter + 4;
    inView(row, (bar, left, right, next) => {
      const { event } = bar;
      const dot = Math.max(2, Math.min(8, next - left - 1));
      const [x, width] = bar.start === bar.end ? [left - dot / 2, dot] : [left, Math.max(right - left - 1, 2)];
      if (scene.row !== ROW) {
        fill(view.matches.has(event) ? "ink" : bar.tone, x, top, width, 8, bar.open || event.kind === "deadline" ? 0.5 : 1, 4);
        return scene.targets.push({ event, left: x, right: x + width, top, bottom: top + scene.row });
      }
      const wanted = next - x < 28 ? 0 : Math.min(LONGEST_LABEL, pen.measureText(bar.label).width);
      // At the right edge a label moves left, as far as its neighbour lets it. The failure's covers its neighbour.
      const edge = Math.min(next, scene.width) - 10;
      const labelX = Math.max(event.kind === "failure" ? 0 : written, next < scene.width ? x : Math.min(x, edge - wanted));
      const room = Math.min(LONGEST_LABEL, edge - labelX + 1);
      const span = room < 28 ? 0 : Math.min(room, wanted);
      if (span) written = labelX + span + 8;
      if (view.matches.has(event) || view.matches.has(event.answer)) fill("match", labelX - 2, top, Math.max(span, 2) + 4, 16, 1, 3);
      if (event.kind === "failure") fill("failure", labelX - 5, top - 1, span + 10, 17, 1, 4);
      fill(bar.tone, x, top + 17, width, 8, bar.open || event.kind === "deadline" ? 0.5 : 1, 4);
      const ink = event.kind === "failure" ? "paper" : bar.tone === "operation" ? "ink" : bar.tone;
      write(ink, bar.label, labelX, top + 12, room);
      scene.targets.push({ event, left: Math.min(x, labelX), right: Math.max(x + width, labelX + span), top, bottom: top + ROW });
    });
  });
  inView(lane.ticks, ({ event }, x, _, next) => {
    if (view.matches.has(event)) fill("match", x - 5, lane.baseline - 9, 10, 18, 1, 3);
    fill(tone(event), x - 1, lane.baseline - 5, 2, 10, event.kind === "run" ? 0.4 : 1);
    if (isLost(event)) [-4, 4].forEach((rise) => stroke("failure", [[x - 4, lane.baseline - rise], [x + 4, lane.baseline + rise]], [], 1.5));
    const room = Math.min(next, scene.width) - x - 12;
    if (room > 56) write("faint", describe(event), x + 6, lane.baseline + 4, Math.min(room, LONGEST_LABEL));
    scene.targets.push({ event, left: x - 4, right: x + 4, top: lane.baseline - 10, bottom: lane.baseline + 10 });
  });
}

function drawArrows() {
  const crowded = scene.arrows.filter(({ start, end }) => end >= scene.from && start <= scene.to).length > ROOMY;
  const isChosen = ({ event }) => view.selected === event || view.selected === event.asked;
  const drawArrow = (arrow) => {
    const { event, start, end } = arrow;
    const [from, to] = [event.asked, event].map((end) => laneOf(end).baseline);
    const [x0, x1, y1] = [toX(start), toX(end), to - 6 * Math.sign(to - from)];
    const angle = Math.atan2(y1 - from, x1 - x0);
    const barb = (turn) => [x1 - 7 * Math.cos(angle + turn), y1 - 7 * Math.sin(angle + turn)];
    pen.globalAlpha = isChosen(arrow) ? 1 : crowded ? 0.2 : 0.7;
    stroke("message", [[x0, from], [x1, y1], barb(0.4), [x1, y1], barb(-0.4)], [], isChosen(arrow) ? 2.5 : 1);
    pen.globalAlpha = 1;
    scene.lines.push({ event, x0, y0: from, x1, y1, isChosen: isChosen(arrow) });
  };
  inView(scene.arrows.filter((arrow) => !isChosen(arrow)), drawArrow);
  scene.arrows.filter(isChosen).forEach(drawArrow);
}

function draw() {
  measure();
  pen.setTransform(devicePixelRatio, 0, 0, devicePixelRatio, 0, 0);
  Object.assign(pen, { font: FONT });
  Object.assign(scene, { targets: [], lines: [] });
  fill("paper", 0, 0, scene.width, scene.height);
  for (const [x] of marks()) fill("rule", Math.round(x), AXIS, 1, scene.height, 0.55);
  if (view.selected && isShown(view.selected)) {
    fill("operation", toX(place(view.selected)) - 7, AXIS, 14, scene.height, 0.14);
  }
  if (run.explanation) drawChance();
  scene.lanes.forEach(drawBackdrop);
  drawArrows();
  scene.lanes.forEach(drawLane);

  fill("panel", 0, 0, scene.gutter, scene.height);
  fill("rule", scene.gutter - 1, 0, 1, scene.height);
  if (run.explanation) ["chance", "of failure"].forEach((words, line) => write("faint", words, 18, AXIS + 28 + 15 * line));
  pen.font = `600 ${FONT}`;
  let previous = null;
  scene.lanes.forEach((lane, name) => {
    const y = lane.top + Math.min(lane.height / 2, 18) + 4;
    fill("rule", lane.node === previous ? 18 : 0, lane.top, scene.width, 1, lane.node === previous ? 0.5 : 1);
    const corners = view.opened.has(lane.node) ? [[5, y - 6], [9, y - 2], [13, y - 6]] : [[7, y - 8], [11, y - 4], [7, y]];
    if (lane.node !== previous) stroke("faint", corners, [], 1.5);
    write("ink", name, 18, y, scene.gutter - 20);
    previous = lane.node;
  });
  drawAxis();
}

/** Shows a stretch of this length with `at` at screen position `x`, as far as the run's ends allow. */
function frame(length, at, x) {
  const [first, last] = extent();
  length = Math.min(last - first, Math.max(length, view.axis === "time" ? 1e-6 : 3));
  const from = at - (length * (x - scene.gutter)) / (scene.width - scene.gutter);
  scene.from = Math.max(first, Math.min(from, last - length));
  scene.to = scene.from + length;
}

/** The event drawn at a point. The tip of a bar stands for its end. */
function eventAt(x, y) {
  const target = scene.targets.findLast(({ left, right, top, bottom }) => x >= left && x <= right && y >= top && y < bottom);
  if (x < scene.gutter || y < canvas.parentElement.scrollTop + AXIS) return null;
  if (!target) return arrowAt(x, y);
  const { event } = target;
  const isBar = event.kind === "begin" || event.kind === "fault";
  return isBar && event.answer && isShown(event.answer) && Math.abs(x - toX(place(event.answer))) < 8 ? event.answer : event;
}

/** The other end of the arrow at a point: its arrival, or if that is selected, its sending. */
function arrowAt(x, y) {
  const distance = ({ x0, y0, x1, y1 }) => {
    const along = Math.max(0, Math.min(1, ((x - x0) * (x1 - x0) + (y - y0) * (y1 - y0)) / ((x1 - x0) ** 2 + (y1 - y0) ** 2 || 1)));
    return Math.hypot(x - x0 - along * (x1 - x0), y - y0 - along * (y1 - y0));
  };
  const [nearest] = scene.lines.filter((line) => distance(line) <= 4).sort((a, b) => distance(a) - distance(b));
  if (!nearest) return null;
  return view.selected === nearest.event ? nearest.event.asked : nearest.event;
}

/** The node whose lane has its name at a point. */
function nodeAt(x, y) {
  if (x >= scene.gutter || y < canvas.parentElement.scrollTop + AXIS) return null;
  return [...scene.lanes.values()].find(({ top, height }) => y >= top && y < top + height)?.node ?? null;
}
