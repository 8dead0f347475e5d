// The header, the list of events, the details, and what the mouse and keyboard do.

const byId = (id) => document.getElementById(id);
const [list, search] = [byId("list"), byId("search")];
const LINE = 22;

/** An element. A child that is a string becomes a text node, never markup. */
function element(tag, properties, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

function showHeader() {
  const verdict = run.failure ? "FAIL" : "PASS";
  document.title = `${verdict} ${run.scenario}, seed ${run.seed}`;
  Object.assign(byId("verdict"), { textContent: verdict, className: run.failure ? "failed" : "" });
  byId("scenario").textContent = run.scenario;
  const facts = [`seed ${run.seed}`, ...run.params, `${run.steps.toLocaleString("en")} steps`, `${run.simulated} simulated`];
  if (run.strategy !== "default") facts.splice(1, 0, `strategy ${run.strategy}`);
  if (run.truncated) facts.push("the trace outgrew its buffer and stops early");
  byId("facts").textContent = facts.join(" · ");
  if (run.failure) {
    byId("rule").hidden = false;
    byId("check").textContent = run.failure.check;
    byId("message").textContent = run.failure.message;
  }
  const { decided, passing } = run.explanation ?? {};
  if (decided) {
    byId("decided").hidden = false;
    Object.assign(byId("decided-step"), { textContent: `Decided at step ${decided.step}`, onclick: () => reveal(atStep(decided.step)) });
    byId("decided-text").textContent = `on ${decided.text}`;
  }
  if (passing) {
    byId("passing").hidden = false;
    byId("passing-title").textContent = `The nearest passing run, from step ${passing.step}`;
    byId("passing-lines").textContent = passing.lines.join("\n");
  }
}

function addFilter(id, names, hidden) {
  for (const name of names) {
    const onchange = ({ target }) => {
      if (target.checked) hidden.delete(name);
      else hidden.add(name);
      change({});
    };
    byId(id).append(element("label", {}, element("input", { type: "checkbox", checked: true, value: name, onchange }), name));
  }
}

/** Only the rows in sight exist, so the list costs the same for any trace. */
function drawList() {
  const first = Math.floor(list.scrollTop / LINE);
  const rows = view.shown.slice(first, first + Math.ceil(list.clientHeight / LINE) + 1).map((event, index) => {
    const cells = [`${event.step}`, seconds(event.time, 6), event.node, event.kind, describe(event)];
    const className = `row ${event.kind}${view.matches.has(event) ? " match" : ""}`;
    const properties = { className, role: "option", ariaSelected: event === view.selected, onclick: () => select(event) };
    const row = element("div", properties, ...cells.map((cell) => element("span", {}, cell)));
    row.style.top = `${(first + index) * LINE}px`;
    row.children[3].style.color = `var(--${tone(event.kind)})`;
    return row;
  });
  byId("rows").replaceChildren(...rows);
}

function drawDetails() {
  const event = view.selected;
  if (!event) return byId("details").replaceChildren("No event is shown.");
  const facts = [["time", seconds(event.time, 9)], ["node", event.thread ? `${event.node}, thread ${event.thread}` : event.node]];
  const other = partner(event);
  if (other) {
    const name = { send: "sent", receive: "received" }[other.kind] ?? (event.asked ? "began" : "ended");
    const gap = `${seconds(Math.abs(other.time - event.time), 6)} ${event.asked ? "earlier" : "later"}`;
    facts.push([name, element("button", { className: "link", onclick: () => reveal(other) }, `step ${other.step}, ${gap}`)]);
  }
  facts.push(["debug", element("code", {}, `--break-at ${event.step}`)]);
  byId("details").replaceChildren(
    element("h2", {}, `Step ${event.step} · ${event.kind}`),
    element("pre", {}, describe(event)),
    element("dl", {}, ...facts.flatMap(([name, value]) => [element("dt", {}, name), element("dd", {}, value)])),
    element("pre", {}, event === failure ? run.failure.detail : ""),
  );
}

/** Selects a shown event, and brings it into sight in the timeline and the list. */
function select(event) {
  view.selected = event ?? null;
  if (event) {
    const [at, top] = [place(event), rank(event) * LINE];
    if (at < scene.from || at > scene.to) frame(scene.to - scene.from, at, (scene.gutter + scene.width) / 2);
    list.scrollTop = Math.min(top - LINE, Math.max(list.scrollTop, top + 2 * LINE - list.clientHeight));
    const [lane, box] = [scene.lanes.get(event.node), byId("timeline")];
    box.scrollTop = Math.min(lane.top, Math.max(box.scrollTop, lane.top + lane.height - box.clientHeight));
  }
  draw();
  drawList();
  drawDetails();
}

/** Selects any event, showing more of the run if that is what it takes. */
function reveal(event) {
  if (!event) return;
  if (!isShown(event)) {
    view.hiddenNodes.delete(event.node);
    view.hiddenKinds.delete(event.kind);
    change({ level: [view.level, "activity", "all"].find((level) => LEVELS[level](event)) });
  }
  select(event);
}

/** Changes the view, keeping the zoom, and the selection or else the nearest event still shown. */
function change(changes) {
  const [[first, last], length] = [extent(), scene.to - scene.from];
  const zoomed = view.shown.length > 0 && length < 0.99 * (last - first) && (changes.axis ?? view.axis) === view.axis;
  Object.assign(view, changes);
  refilter();
  for (const button of document.querySelectorAll("[data-level], [data-axis]")) {
    button.ariaPressed = button.dataset.level === view.level || button.dataset.axis === view.axis;
  }
  for (const [id, hidden] of [["nodes", view.hiddenNodes], ["kinds", view.hiddenKinds]]) {
    for (const box of byId(id).querySelectorAll("input")) box.checked = !hidden.has(box.value);
  }
  document.querySelector("summary").classList.toggle("active", view.hiddenNodes.size + view.hiddenKinds.size > 0);
  const [shown, all, found] = [view.shown.length, events.length, view.matches.size].map((count) => count.toLocaleString("en"));
  byId("count").textContent = `${view.query ? `${found} found · ` : ""}${shown} of ${all} steps`;
  byId("rows").style.height = `${view.shown.length * LINE}px`;
  layOut();
  const selected = view.shown[view.selected ? rank(view.selected) : 0] ?? view.shown.at(-1);
  if (zoomed && selected) frame(length, place(selected), (scene.gutter + scene.width) / 2);
  select(selected);
}

function stepBy(count) {
  if (view.selected) select(view.shown[Math.max(0, Math.min(rank(view.selected) + count, view.shown.length - 1))]);
}

function nextMatch(backward) {
  const [matches, here] = [[...view.matches], view.selected?.index ?? -1];
  if (!matches.length) return;
  const beyond = backward ? matches.findLast(({ index }) => index < here) : matches.find(({ index }) => index > here);
  select(beyond ?? matches.at(backward ? -1 : 0));
}

/** Zooms about a screen position: by default the selected event's, if it is in sight. */
function zoom(factor, x = view.selected ? toX(place(view.selected)) : -1) {
  if (x < scene.gutter || x > scene.width) x = (scene.gutter + scene.width) / 2;
  frame((scene.to - scene.from) / factor, fromX(x), x);
  draw();
}

function recolour() {
  readColours();
  draw();
}

const KEYS = new Map(Object.entries({
  ArrowLeft: () => stepBy(-1), ArrowUp: () => stepBy(-1), k: () => stepBy(-1),
  ArrowRight: () => stepBy(1), ArrowDown: () => stepBy(1), j: () => stepBy(1),
  PageUp: () => stepBy(-20), PageDown: () => stepBy(20),
  Home: () => stepBy(-Infinity), End: () => stepBy(Infinity),
  l: () => reveal(view.selected && partner(view.selected)),
  t: () => change({ axis: view.axis === "step" ? "time" : "step" }),
  1: () => change({ level: "story" }), 2: () => change({ level: "activity" }), 3: () => change({ level: "all" }),
  "+": () => zoom(2), "=": () => zoom(2), "-": () => zoom(0.5), 0: () => zoom(0),
  "/": () => search.select(), n: () => nextMatch(false), N: () => nextMatch(true),
  Escape: () => (byId("filters").open = false),
}));

addEventListener("keydown", (press) => {
  if (press.target === search) {
    if (press.key === "Enter") nextMatch(press.shiftKey);
    if (press.key === "Escape") list.focus();
  } else if (KEYS.has(press.key) && !press.ctrlKey && !press.metaKey && !press.altKey) {
    press.preventDefault();
    KEYS.get(press.key)();
  }
});
addEventListener("click", ({ target }) => (byId("filters").open &&= byId("filters").contains(target)));
search.oninput = () => {
  change({ query: search.value });
  if (!view.matches.has(view.selected)) nextMatch(false);
};
for (const button of document.querySelectorAll("[data-level], [data-axis]")) button.onclick = () => change({ ...button.dataset });
byId("zoom-in").onclick = () => zoom(2);
byId("zoom-out").onclick = () => zoom(0.5);
byId("zoom-fit").onclick = () => zoom(0);
list.onscroll = drawList;

const prefersDark = matchMedia("(prefers-color-scheme: dark)");
prefersDark.onchange = recolour;
byId("theme").onclick = () => {
  const { style } = document.documentElement;
  style.colorScheme = (style.colorScheme ? style.colorScheme === "dark" : prefersDark.matches) ? "light" : "dark";
  recolour();
};

canvas.addEventListener("wheel", (wheel) => {
  const sideways = Math.abs(wheel.deltaX) > Math.abs(wheel.deltaY);
  // Over the names, the wheel scrolls through the lanes.
  if (wheel.offsetX < scene.gutter) return;
  wheel.preventDefault();
  if (!sideways) return zoom(Math.exp(-wheel.deltaY / 300), wheel.offsetX);
  frame(scene.to - scene.from, fromX(wheel.offsetX + wheel.deltaX), wheel.offsetX);
  draw();
}, { passive: false });

let drag = null;
canvas.onpointerdown = ({ offsetX }) => (drag = { x: offsetX, at: fromX(offsetX), moved: false });
canvas.onpointermove = ({ offsetX, offsetY, buttons }) => {
  if (buttons && drag && (drag.moved ||= Math.abs(offsetX - drag.x) > 3)) {
    frame(scene.to - scene.from, drag.at, offsetX);
    return draw();
  }
  const event = eventAt(offsetX, offsetY);
  canvas.title = event ? `${event.step}: ${describe(event)}` : "";
  canvas.style.cursor = event ? "pointer" : "grab";
};
canvas.onclick = ({ offsetX, offsetY }) => {
  const event = !drag?.moved && eventAt(offsetX, offsetY);
  if (event) select(event);
};

showHeader();
addFilter("nodes", nodes, view.hiddenNodes);
addFilter("kinds", run.kinds.filter((kind) => events.some((event) => event.kind === kind)), view.hiddenKinds);
list.style.setProperty("--node-width", `${Math.min(16, Math.max(4, ...nodes.map((node) => node.length)))}ch`);
readColours();
view.selected = (run.explanation?.decided && atStep(run.explanation.decided.step)) ?? failure ?? null;
change({});
// The first layout can bring a scroll bar with it.
new ResizeObserver(() => canvas.clientWidth !== scene.width && requestAnimationFrame(() => change({}))).observe(canvas);
addEventListener("resize", drawList);
