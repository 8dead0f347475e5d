// The header, the list of events, the details, and what the mouse and keyboard do.

const byId = (id) => document.getElementById(id);
const [list, search, timeline, splitter, details] = ["list", "search", "timeline", "splitter", "pane"].map(byId);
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

function addFilter(id, names, key) {
  for (const name of names) {
    const onchange = ({ target }) => {
      if (target.checked) view[key].delete(name);
      else view[key].add(name);
      change({});
    };
    byId(id).append(element("label", {}, element("input", { type: "checkbox", checked: true, autocomplete: "off", value: name, onchange }), name));
  }
}

/** Only the rows in sight exist, so the list costs the same for any trace. */
function drawList() {
  const first = Math.floor(list.scrollTop / LINE);
  const rows = view.shown.slice(first, first + Math.ceil(list.clientHeight / LINE) + 1).map((event, index) => {
    const texts = cells(event).with(2, laneName(event));
    const className = `row ${event.isCrash ? "crash" : event.kind}${view.matches.has(event) ? " match" : ""}`;
    const properties = { className, role: "option", ariaSelected: event === view.selected, onclick: () => choose(event) };
    const row = element("div", properties, ...texts.map((cell) => element("span", {}, cell)));
    row.style.top = `${(first + index) * LINE}px`;
    row.children[3].style.color = `var(--${tone(event)})`;
    return row;
  });
  byId("rows").replaceChildren(...rows);
}

function drawDetails() {
  const event = view.selected;
  if (!event) return byId("details").replaceChildren("No event is shown.");
  const who = [event.node, event.thread && `thread ${event.thread}`, event.task !== null && `task ${event.task}`];
  const facts = [["time", seconds(event.time, 9)], ["node", who.filter(Boolean).join(", ")]];
  const link = (other, words) => element("button", { className: "link", onclick: () => reveal(other) }, words);
  const other = partner(event);
  if (other) {
    const name = { send: "sent", receive: "received" }[other.kind] ?? (event.asked ? "began" : "ended");
    const gap = `${seconds(Math.abs(other.time - event.time), 6)} ${event.asked ? "earlier" : "later"}`;
    facts.push([name, link(other, `step ${other.step}, ${gap}`)]);
  }
  if (isLost(event)) facts.push(["received", "never: it was lost, or was still on its way when the run ended"]);
  if (event.cause) facts.push([event.kind === "run" ? "woken after" : "cause", link(event.cause, `step ${event.cause.step}`)]);
  facts.push(["debug", element("code", {}, `--break-at ${event.step}`)]);
  const code = event.remarks.map(({ text }) => text).join("\n") || event.source;
  byId("details").replaceChildren(
    element("h2", {}, `Step ${event.step} · ${event.kind}`),
    ...(event === failure ? run.remarks.filter(({ key }) => key) : []).map(({ at, text, key }) =>
      element("pre", { className: "key" }, link(events[at], text.split("\n")[0].trim()), `\n${key}`)),
    element("pre", {}, event.whole === event.text ? describe(event) : event.whole),
    element("dl", {}, ...facts.flatMap(([name, value]) => [element("dt", {}, name), element("dd", {}, value)])),
    element("pre", {}, (event === failure && run.failure.detail) || code),
  );
}

/** Selects a shown event, and brings it into sight in the timeline and the list. */
function select(event) {
  view.selected = event ?? null;
  if (event && (place(event) < scene.from || place(event) > scene.to)) {
    frame(scene.to - scene.from, place(event), (scene.gutter + scene.width) / 2);
  }
  drawDetails();
  follow();
}

/** Draws the view, scrolled to the selected event. Lanes change their heights with the stretch that is shown. */
function follow() {
  measure();
  if (view.selected) {
    const [[top, bottom], row] = [heightsOf(view.selected, timeline.clientHeight - AXIS), rank(view.selected) * LINE];
    if (view.chosen) timeline.scrollTop = Math.min(top - AXIS, Math.max(timeline.scrollTop, bottom - timeline.clientHeight));
    list.scrollTop = Math.min(row - LINE, Math.max(list.scrollTop, row + 2 * LINE - list.clientHeight));
  }
  draw();
  drawList();
  writeAddress();
}

/** Selects an event for the reader, who then keeps it through any change of the view. */
function choose(event) {
  view.chosen = event;
  const isArrow = event.kind === "send" || event.kind === "receive";
  if (!isShown(event) || (isArrow && partner(event) && !isShown(partner(event)))) change({});
  else select(event);
}

/** Selects any event, even one that a filter hides. */
function reveal(event) {
  if (!event) return;
  view.hiddenNodes.delete(event.node);
  view.hiddenKinds.delete(event.kind);
  choose(event);
}

function toggleLanes(node) {
  if (!view.opened.delete(node)) view.opened.add(node);
  change({});
}

/** Changes the view, keeping the zoom, and the chosen event or else the nearest one still shown. */
function change(changes) {
  const [[from, to], before] = [changes.zoom ?? [scene.from, scene.to], view.shown];
  const zoomed = "zoom" in changes ? changes.zoom !== null : isZoomed() && (changes.axis ?? view.axis) === view.axis;
  Object.assign(view, changes);
  refilter();
  if (search.value !== view.query) search.value = view.query;
  document.documentElement.style.colorScheme = view.theme;
  readColours();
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
  const widest = Math.max(4, ...[...scene.lanes.keys()].map((name) => name.length));
  list.style.setProperty("--node-width", `${Math.min(16, widest)}ch`);
  const selected = view.shown[view.chosen ? rank(view.chosen) : 0] ?? view.shown.at(-1);
  const isSame = before.length === view.shown.length && selected === view.selected;
  if (zoomed && (changes.zoom || isSame)) {
    frame(to - from, from, scene.gutter);
    view.selected = selected ?? null;
    drawDetails();
    return follow();
  }
  if (zoomed && selected) frame(to - from, place(selected), (scene.gutter + scene.width) / 2);
  select(selected);
}

function stepBy(count) {
  if (view.selected) choose(view.shown[Math.max(0, Math.min(rank(view.selected) + count, view.shown.length - 1))]);
}

function nextMatch(backward) {
  const [matches, here] = [[...view.matches], view.selected?.index ?? -1];
  if (!matches.length) return;
  const beyond = backward ? matches.findLast(({ index }) => index < here) : matches.find(({ index }) => index > here);
  choose(beyond ?? matches.at(backward ? -1 : 0));
}

/** Zooms about a screen position: by default the selected event's, if it is in sight. */
function zoom(factor, x = view.selected ? toX(place(view.selected)) : -1) {
  if (x < scene.gutter || x > scene.width) x = (scene.gutter + scene.width) / 2;
  frame((scene.to - scene.from) / factor, fromX(x), x);
  follow();
}

const KEYS = new Map(Object.entries({
  ArrowLeft: () => stepBy(-1), ArrowUp: () => stepBy(-1), k: () => stepBy(-1),
  ArrowRight: () => stepBy(1), ArrowDown: () => stepBy(1), j: () => stepBy(1),
  PageUp: () => stepBy(-20), PageDown: () => stepBy(20),
  Home: () => stepBy(-Infinity), End: () => stepBy(Infinity),
  l: () => reveal(view.selected && (partner(view.selected) ?? view.selected.cause)),
  o: () => view.selected && toggleLanes(view.selected.node),
  t: () => change({ axis: view.axis === "step" ? "time" : "step" }),
  1: () => change({ level: "story" }), 2: () => change({ level: "activity" }), 3: () => change({ level: "all" }),
  "+": () => zoom(2), "=": () => zoom(2), "-": () => zoom(0.5), 0: () => zoom(0),
  "/": () => search.select(), n: () => nextMatch(false), N: () => nextMatch(true),
  Escape: () => (byId("filters").open ? (byId("filters").open = false) : change({ query: "" })),
}));

const SCROLLS = new Map(Object.entries({ ArrowUp: -2 * LINE, ArrowDown: 2 * LINE, PageUp: -8 * LINE, PageDown: 8 * LINE }));

/** Gives the timeline at most this height, and the list and the details the rest. */
function resize(height) {
  timeline.style.maxHeight = `${Math.max(0, height)}px`;
  follow();
}

splitter.onpointerdown = ({ pointerId }) => splitter.setPointerCapture(pointerId);
splitter.onpointermove = ({ buttons, clientY }) => buttons && resize(clientY - timeline.getBoundingClientRect().top);

addEventListener("keydown", (press) => {
  if (press.target === search) {
    if (press.key !== "Enter" && press.key !== "Escape") return;
    // Both leave the box, so that the keys work again. The browser would clear it on Escape without telling the page.
    press.preventDefault();
    list.focus();
    if (press.key === "Escape") change({ query: "" });
    else nextMatch(press.shiftKey);
  } else if (press.target.closest?.("aside") && SCROLLS.has(press.key)) {
    press.preventDefault();
    details.scrollTop += SCROLLS.get(press.key);
  } else if (press.target === splitter && SCROLLS.has(press.key)) {
    press.preventDefault();
    resize(timeline.clientHeight + SCROLLS.get(press.key));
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
timeline.onscroll = draw;

const prefersDark = matchMedia("(prefers-color-scheme: dark)");
prefersDark.onchange = () => change({});
byId("theme").onclick = () => change({ theme: (view.theme ? view.theme === "dark" : prefersDark.matches) ? "light" : "dark" });

canvas.addEventListener("wheel", (wheel) => {
  const sideways = Math.abs(wheel.deltaX) > Math.abs(wheel.deltaY);
  wheel.preventDefault();
  // Where the whole run has more lanes than fit, the wheel scrolls through them, and begins to zoom only with Ctrl.
  const scrolls = timeline.scrollHeight > timeline.clientHeight && !isZoomed() && !wheel.ctrlKey && !wheel.metaKey;
  if (!sideways && (scrolls || wheel.offsetX < scene.gutter)) {
    timeline.scrollTop += wheel.deltaY * (wheel.deltaMode === wheel.DOM_DELTA_PIXEL ? 1 : ROW);
    return draw();
  }
  if (!sideways) return zoom(Math.exp(-wheel.deltaY / 300), wheel.offsetX);
  frame(scene.to - scene.from, fromX(wheel.offsetX + wheel.deltaX), wheel.offsetX);
  draw();
  writeAddress();
}, { passive: false });

let drag = null;
canvas.onpointerdown = ({ offsetX }) => (drag = { x: offsetX, at: fromX(offsetX), moved: false });
canvas.onpointermove = ({ offsetX, offsetY, buttons }) => {
  if (buttons && drag && (drag.moved ||= Math.abs(offsetX - drag.x) > 3)) {
    frame(scene.to - scene.from, drag.at, offsetX);
    writeAddress();
    return draw();
  }
  const [event, node] = [eventAt(offsetX, offsetY), nodeAt(offsetX, offsetY)];
  canvas.title = event ? `${event.step}: ${describe(event)}` : node === null ? "" : "Open or close its threads and tasks (o)";
  canvas.style.cursor = event || node !== null ? "pointer" : "grab";
};
canvas.onclick = ({ offsetX, offsetY }) => {
  const [event, node] = [eventAt(offsetX, offsetY), nodeAt(offsetX, offsetY)];
  if (drag?.moved) return;
  if (event) choose(event);
  else if (node !== null) toggleLanes(node);
};

showHeader();
document.body.classList.toggle("with-source", run.remarks.length > 0);
addFilter("nodes", nodes, "hiddenNodes");
addFilter("kinds", run.kinds.filter((kind) => events.some((event) => event.kind === kind)), "hiddenKinds");
change(readAddress());
addEventListener("hashchange", () => change(readAddress()));
// On Back, a browser may put its own memory of the controls in place after the scripts have run.
addEventListener("pageshow", () => change({}));
// The first layout can bring a scroll bar with it.
new ResizeObserver(() => canvas.clientWidth !== scene.width && requestAnimationFrame(() => change({}))).observe(canvas);
addEventListener("resize", follow);
