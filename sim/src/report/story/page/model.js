// The run, and which of its events are on show. Nothing here touches the screen.

const run = JSON.parse(document.getElementById("data").textContent);

const ANSWERS = ["end", "idle", "heal", "receive"];

const events = run.events.map(([step, time, node, thread, kind, text, whole, link, until, flag, task, source], index) => ({
  index, step, time, until, task, lasts: flag > 0, isCrash: flag === 2,
  node: run.texts[node], thread: run.texts[thread], kind: run.kinds[kind], text: run.texts[text],
  whole: run.texts[whole], // a log line with its time and all its spans
  source: run.texts[source] ?? "", // its innermost frames, one to a line
  asked: ANSWERS.includes(run.kinds[kind]) ? link : null, // the event that this one answers
  cause: ANSWERS.includes(run.kinds[kind]) ? null : link, // the one that woke its thread, or that a fault names
  answer: null, // the first event that answers this one
  renewal: null, // the next deadline or lease of the same name on the same node
  turn: null, // the step that gave its thread the processor
  last: null, // for such a step, the last of the turn
  remarks: [], // what the report says happened in the code just after it
}));
for (const remark of run.remarks) events[remark.at].remarks.push(remark);

let turn = null;
const [latestOfName, begun] = [new Map(), new Map()];
for (const event of events) {
  event.asked = events[event.asked] ?? null;
  event.cause = events[event.cause] ?? null;
  if (event.kind === "run") turn = event;
  if (turn && turn.thread === event.thread) [event.turn, turn.last] = [turn, event];
  if (event.asked) event.asked.answer ??= event;
  if (!begun.has(event.node)) begun.set(event.node, []);
  if (event.kind === "begin") begun.get(event.node).push(event);
  if (event.isCrash) {
    for (const operation of begun.get(event.node).splice(0)) operation.answer ??= event;
  }
  if (event.until !== null) {
    const key = JSON.stringify([event.kind, event.node, event.text]);
    if (latestOfName.has(key)) latestOfName.get(key).renewal = event;
    latestOfName.set(key, event);
  }
}

const byName = (a, b) => a.localeCompare(b, "en", { numeric: true });
const nodes = [...new Set(events.map((event) => event.node))].sort(byName);
const failure = events.findLast((event) => event.kind === "failure");

/** How many leading items satisfy the test, which must hold for a prefix only. */
function partition(items, test) {
  let [low, high] = [0, items.length];
  while (low < high) {
    const middle = (low + high) >> 1;
    if (test(items[middle])) low = middle + 1;
    else high = middle;
  }
  return low;
}

const atStep = (step) => events[partition(events, (event) => event.step < step)];
const partner = (event) => event.asked ?? event.answer;
const isLost = (event) => event.kind === "send" && !event.answer;

// A bar or an arrow needs both its ends.
const story = new Set([...run.story, ...run.evidence].flatMap((index) => [events[index], partner(events[index])]));
const evidence = new Set(run.evidence.map((index) => events[index]));
if (run.explanation?.decided) story.add(atStep(run.explanation.decided.step));
// A run that passes has no one cause, so its story is what it survived.
for (const event of events) if (event.isCrash && !failure) story.add(event).add(event.answer ?? event);
const remarked = events.filter(({ remarks }) => remarks.length);
const areRivals = (one, other) => one.node === other.node && (one.thread !== other.thread || one.task !== other.task);
for (const event of remarked) story.add(event).add(event.turn ?? event);

// A lease is in the story if the operation or the note next to it on its node is.
for (const order of [events, events.toReversed()]) {
  const neighbours = new Map();
  for (const event of order) {
    if (["begin", "end", "note"].includes(event.kind)) neighbours.set(event.node, event);
    if (event.kind === "lease" && event.until > event.time && story.has(neighbours.get(event.node) ?? event)) story.add(event);
  }
}

const isRoutine = ({ kind, text, answer }) =>
  kind === "run" || kind === "idle" || answer?.kind === "idle" || (kind === "choice" && /^(net|order of|preempt) /.test(text));

const LEVELS = {
  story: (event) => story.has(event),
  activity: (event) => story.has(event) || !isRoutine(event),
  all: () => true,
};

/** What the page shows before anything is chosen. Where the cause lies between threads, their node is open. */
const defaults = () => ({
  level: failure ? "story" : "activity",
  axis: "step",
  theme: "",
  query: "",
  // The stretch of the axis that an address asks for.
  zoom: null,
  hiddenNodes: new Set(),
  hiddenKinds: new Set(),
  opened: new Set(remarked.filter((one) => remarked.some((other) => areRivals(one, other))).map(({ node }) => node)),
  // The event that was last chosen. While a filter hides it, a neighbour is selected in its place.
  chosen: (run.explanation?.decided && atStep(run.explanation.decided.step)) ?? failure ?? null,
});

const view = { ...defaults(), matches: new Set(), shown: [], selected: null };

/** The cells of an event's row in the list. */
const cells = (event) => [`${event.step}`, seconds(event.time, 6), event.node, event.kind, describe(event)];

/** All that the page shows of an event, in its row, its label or its details. */
const wordsOf = (event) => [
  ...cells(event), event.whole, event.source, event.thread && `thread ${event.thread}`, event.task === null ? "" : `${event.node} task ${event.task}`,
  ...event.remarks.flatMap(({ label, text }) => [label, text]),
  event === failure ? `${run.failure?.check} fails ${run.failure?.detail}` : "",
];

/** Applies the level, the filters and the search. A match, the chosen event and its other end show at any level. */
function refilter() {
  const query = view.query.trim().toLowerCase();
  const step = /^#\d+$/.test(query) ? Number(query.slice(1)) : null;
  const searched = (event) => (event.searched ??= wordsOf(event).join(" ").toLowerCase());
  const matches = (event) => (step === null ? searched(event).includes(query) : event.step === step);
  const allowed = events.filter((event) => !view.hiddenNodes.has(event.node) && !view.hiddenKinds.has(event.kind));
  const pinned = view.chosen ? [view.chosen, partner(view.chosen)] : [];
  view.matches = new Set(query ? allowed.filter(matches) : []);
  view.shown = allowed.filter((event) => LEVELS[view.level](event) || view.matches.has(event) || pinned.includes(event));
}

/** The lane of an event: its node's, or if that is open, its thread's or its task's. */
function laneName(event) {
  if (!view.opened.has(event.node) || !event.thread) return event.node;
  return event.task === null ? event.thread : `${event.node} task ${event.task}`;
}

/** How many shown events come before this one. */
const rank = (event) => partition(view.shown, (other) => other.index < event.index);
const isShown = (event) => view.shown[rank(event)] === event;

/** Where an event lies on the axis. In step order, a hidden one lies between its shown neighbours. */
function place(event) {
  if (view.axis === "time") return event.time;
  const before = rank(event);
  return view.shown[before] === event ? before : before - 0.5;
}

/** Where an instant lies on the axis: in step order, just before the first event at or after it. */
function placeOfTime(time) {
  return view.axis === "time" ? time : partition(view.shown, (event) => event.time < time) - 0.5;
}

/** The stretch of the axis that holds everything shown. */
function extent() {
  if (view.axis === "step" || !view.shown.length) {
    const margin = Math.max(0.5, view.shown.length * 0.02);
    return [-margin, Math.max(view.shown.length - 1, 0) + margin];
  }
  const [first, last] = [view.shown[0].time, view.shown.at(-1).time];
  const margin = (last - first) * 0.02 || 0.001;
  return [first - margin, last + margin];
}

const seconds = (time, decimals) => `${time.toFixed(decimals)} s`;

function describe(event) {
  switch (event.kind) {
    case "run": return `thread ${event.thread}${event.text && ` (${event.text})`} runs`;
    case "begin": return `${event.text} begins`;
    case "deadline": return event.until === null ? event.text : `sets a deadline for ${seconds(event.until, 3)}: ${event.text}`;
    case "lease": return event.until > event.time ? `${event.text} until ${seconds(event.until, 3)}` : `${event.text} is given up`;
    case "send": return isLost(event) ? `${event.text} (never arrived)` : event.text;
    default: return event.text;
  }
}
