// The canvas: a lane for each node, with bars above and the lesser events as ticks below.

const canvas = document.getElementById("canvas");
const pen = canvas.getContext("2d");
const [AXIS, CHANCE, ROW, TICKS, PAD, MOST_ROWS, LONGEST_LABEL] = [26, 64, 29, 22, 5, 4, 520];
// Up to this many bars, each gets room for its label. Beyond it, labels appear as the view zooms in.
const ROOMY = 200;
const FONT = "12px Inter, system-ui, sans-serif";
const TONES = {
  begin: "operation", end: "operation", deadline: "deadline", lease: "deadline", fault: "fault", heal: "fault", choice: "fault",
  failure: "failure", send: "message", receive: "message", note: "ink",
};

const scene = { lanes: new Map(), arrows: [], gutter: 0, width: 0, height: 0, from: 0, to: 1, colours: {}, targets: [] };

const toX = (at) => scene.gutter + ((at - scene.from) / (scene.to - scene.from)) * (scene.width - scene.gutter);
const fromX = (x) => scene.from + ((x - scene.gutter) / (scene.width - scene.gutter)) * (scene.to - scene.from);
const tone = (kind) => TONES[kind] ?? "faint";

function readColours() {
  for (const name of ["paper", "panel", "rule", "faint", "selected", "match", ...Object.values(TONES)]) {
    canvas.style.color = `var(--${name})`;
    scene.colours[name] = getComputedStyle(canvas).color;
  }
}

/** The bar that an event begins, or a dot if it has no length, or null if it is only a tick. */
function barOf(event, end) {
  const start = place(event);
  const bar = { event, start, end: start, label: event.text, tone: tone(event.kind), open: false };
  const closing = { end: event.answer ? place(event.answer) : end, open: !event.answer };
  switch (event.kind) {
    case "begin": {
      const { kind, text } = event.answer ?? event;
      const label = kind === "fault" ? `${event.text} -> ${text}` : text;
      return { ...bar, ...closing, label, tone: evidence.has(event) ? "failure" : kind === "idle" ? "faint" : bar.tone };
    }
    case "fault":
      return { ...bar, ...closing };
    case "lease":
    case "deadline": {
      if (event.kind === "lease" && event.until <= event.time) return null;
      const renewed = event.renewal?.time < event.until && (event.kind === "lease" || isShown(event.renewal));
      const until = Math.max(start, renewed ? place(event.renewal) : placeOfTime(event.until));
      return { ...bar, end: until, label: describe(event), expires: !renewed && event.until <= events.at(-1).time };
    }
    case "failure":
      return { ...bar, label: `${run.failure?.check} fails` };
    case "note":
      return bar;
    default:
      return null;
  }
}

/** Sorts the shown events into lanes and rows, and shows all of them. */
function layOut() {
  pen.font = FONT;
  const names = new Set(view.shown.map((event) => event.node));
  scene.lanes = new Map(nodes.filter((node) => names.has(node)).map((node) => [node, { bars: [], rows: [], ticks: [] }]));
  scene.gutter = Math.min(160, Math.max(88, ...[...names].map((name) => pen.measureText(name).width + 36)));
  scene.width = canvas.clientWidth;
  [scene.from, scene.to] = extent();
  scene.arrows = [];
  for (const event of view.shown) {
    const [lane, bar] = [scene.lanes.get(event.node), barOf(event, scene.to)];
    const linked = event.asked && isShown(event.asked);
    if (bar) lane.bars.push(bar);
    else if (event.kind === "receive" || !linked) lane.ticks.push({ event, start: place(event) });
    if (event.kind === "receive" && linked) scene.arrows.push({ event, start: place(event.asked), end: place(event) });
  }
  const bars = [...scene.lanes.values()].reduce((count, lane) => count + lane.bars.length, 0);
  scene.height = AXIS + (run.explanation ? CHANCE : 0);
  for (const lane of scene.lanes.values()) {
    pack(lane, bars <= ROOMY);
    lane.top = scene.height;
    // Arrows need some height to be read.
    const rows = Math.max(lane.rows.length, scene.arrows.length && scene.lanes.size <= 6 ? 1 : 0);
    lane.height = PAD + rows * ROW + (lane.ticks.length ? TICKS + 8 : PAD);
    lane.baseline = lane.top + lane.height - 10;
    scene.height += lane.height;
  }
  canvas.style.height = `${scene.height}px`;
  canvas.width = scene.width * devicePixelRatio;
  canvas.height = scene.height * devicePixelRatio;
}

/** Puts each bar in the first row with room for it. */
function pack(lane, withLabels) {
  const ends = [];
  for (const bar of lane.bars) {
    const width = withLabels ? Math.min(LONGEST_LABEL, pen.measureText(bar.label).width) + 14 : 0;
    const [start, end] = [toX(bar.start), toX(bar.end)];
    const left = Math.min(start, scene.width - width);
    let row = ends.findIndex(({ label }) => label <= left);
    // With no row to spare, a shortened label is better than two bars on top of each other.
    if (row < 0 && ends.length === MOST_ROWS) row = ends.reduce((best, { bar }, index) => (bar < ends[best].bar ? index : best), 0);
    if (row < 0) row = ends.length;
    ends[row] = { bar: Math.max(end, ends[row]?.bar ?? end), label: Math.max(end, left + width) };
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

function drawAxis() {
  const marks = [];
  const wanted = (scene.to - scene.from) / ((scene.width - scene.gutter) / (view.axis === "time" ? 120 : 72));
  const power = 10 ** Math.floor(Math.log10(wanted));
  const round = [1, 2, 5, 10].map((factor) => factor * power).find((gap) => gap >= wanted);
  const gap = view.axis === "time" ? round : Math.max(1, round);
  for (let n = Math.max(0, Math.ceil(scene.from / gap)); n * gap <= scene.to; n++) marks.push(n * gap);
  for (const at of marks) {
    const decimals = Math.max(0, -Math.floor(Math.log10(gap) + 1e-9));
    const label = view.axis === "time" ? seconds(at, decimals) : `${view.shown[at]?.step ?? ""}`;
    fill("rule", Math.round(toX(at)), AXIS - 4, 1, scene.height, 0.55);
    write("faint", label, toX(at) - pen.measureText(label).width / 2, 16);
  }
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
  for (const row of lane.rows) {
    inView(row.filter((bar) => bar.event.kind !== "begin" && bar.event.kind !== "note"), (bar, left, right) => {
      if (bar.event.kind === "fault") fill("fault", left, lane.top, right - left, lane.height, 0.11);
      if (bar.event.kind === "failure") fill("failure", left - 1, AXIS, 2, scene.height);
      // A line for each of a thousand leases would hide everything else.
      if (bar.expires && right - left > 12) stroke("deadline", [[right, AXIS], [right, scene.height]], [4, 4]);
    });
  }
}

function drawLane(lane) {
  lane.rows.forEach((row, index) => {
    const top = lane.top + PAD + index * ROW;
    let written = scene.gutter + 4;
    inView(row, (bar, left, right, next) => {
      const { event } = bar;
      const [x, width] = bar.start === bar.end ? [left - 4, 8] : [left, Math.max(right - left, 2)];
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
    fill(tone(event.kind), x - 1, lane.baseline - 5, 2, 10, event.kind === "run" ? 0.4 : 1);
    const room = Math.min(next, scene.width) - x - 12;
    if (room > 56) write("faint", describe(event), x + 6, lane.baseline + 4, Math.min(room, LONGEST_LABEL));
    scene.targets.push({ event, left: x - 4, right: x + 4, top: lane.baseline - 10, bottom: lane.baseline + 10 });
  });
}

function drawArrows() {
  const crowded = scene.arrows.filter(({ start, end }) => end >= scene.from && start <= scene.to).length > ROOMY;
  inView(scene.arrows, ({ event, start, end }) => {
    const [from, to] = [event.asked, event].map(({ node }) => scene.lanes.get(node).baseline);
    const [x0, x1, y1] = [toX(start), toX(end), to - 6 * Math.sign(to - from)];
    const angle = Math.atan2(y1 - from, x1 - x0);
    const barb = (turn) => [x1 - 7 * Math.cos(angle + turn), y1 - 7 * Math.sin(angle + turn)];
    const chosen = view.selected === event || view.selected === event.asked;
    pen.globalAlpha = chosen ? 1 : crowded ? 0.2 : 0.7;
    stroke("message", [[x0, from], [x1, y1], barb(0.4), [x1, y1], barb(-0.4)], [], chosen ? 2 : 1);
    pen.globalAlpha = 1;
  });
}

function draw() {
  pen.setTransform(devicePixelRatio, 0, 0, devicePixelRatio, 0, 0);
  pen.font = FONT;
  scene.targets = [];
  fill("paper", 0, 0, scene.width, scene.height);
  drawAxis();
  if (view.selected && isShown(view.selected)) {
    fill("operation", toX(place(view.selected)) - 7, AXIS, 14, scene.height, 0.14);
  }
  if (run.explanation) drawChance();
  scene.lanes.forEach(drawBackdrop);
  drawArrows();
  scene.lanes.forEach(drawLane);

  fill("panel", 0, 0, scene.gutter, scene.height);
  fill("rule", scene.gutter - 1, 0, 1, scene.height);
  fill("rule", 0, AXIS, scene.width, 1);
  write("faint", view.axis, 18, 16);
  if (run.explanation) ["chance", "of failure"].forEach((words, line) => write("faint", words, 18, AXIS + 28 + 15 * line));
  pen.font = `600 ${FONT}`;
  scene.lanes.forEach((lane, name) => {
    fill("rule", 0, lane.top, scene.width, 1);
    write("ink", name, 18, lane.top + lane.height / 2 + 4, scene.gutter - 24);
  });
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
  if (!target || x < scene.gutter) return null;
  const { event } = target;
  const isBar = event.kind === "begin" || event.kind === "fault";
  return isBar && event.answer && isShown(event.answer) && Math.abs(x - toX(place(event.answer))) < 8 ? event.answer : event;
}
