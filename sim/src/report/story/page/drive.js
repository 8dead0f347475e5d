// Appended to a page by the tests. It uses the page as a person would, and each test's script follows it.

const drawn = [];
const fillText = CanvasRenderingContext2D.prototype.fillText;
CanvasRenderingContext2D.prototype.fillText = function (text, x, y) {
  drawn.push({ text, x, y });
  fillText.call(this, text, x, y);
};

const one = (selector) => document.querySelector(selector);
const textOf = (selector) => one(selector).textContent;
const press = (key, target = document.body) => target.dispatchEvent(new KeyboardEvent("keydown", { key, bubbles: true }));
const type = (text) => Object.assign(one("#search"), { value: text }).dispatchEvent(new Event("input"));

/** The labels that an action leaves on the canvas. */
function labels(action) {
  drawn.length = 0;
  action();
  return drawn.slice();
}

function clickAt(x, y) {
  const { left, top } = one("canvas").getBoundingClientRect();
  one("canvas").dispatchEvent(new MouseEvent("click", { clientX: left + x, clientY: top + y }));
}

const clickLabel = ({ x, y }) => clickAt(x + 12, y);
const selected = () => textOf("#details h2");

/** Turns the wheel over the middle of the timeline. */
function wheel(deltaY, ctrlKey = false) {
  const { left, top, width, height } = one("#timeline").getBoundingClientRect();
  const where = { clientX: left + width / 2, clientY: top + height / 2 };
  one("canvas").dispatchEvent(new WheelEvent("wheel", { deltaY, ctrlKey, cancelable: true, ...where }));
}

/** Whether the middle of an element is in the window, and is not covered or scrolled away. */
function isInSight(selector) {
  const { left, top, width, height } = one(selector).getBoundingClientRect();
  const isWithin = left >= 0 && left + width <= innerWidth;
  return isWithin && one(selector).contains(document.elementFromPoint(left + width / 2, top + height / 2));
}

/** The labels that an action leaves in the part of the canvas that is not scrolled away. */
function labelsInSight(action) {
  const found = labels(action);
  const { scrollTop, clientHeight } = one("#timeline");
  return found.filter(({ y }) => y > scrollTop && y < scrollTop + clientHeight).map(({ text }) => text);
}

function expect(actual, wanted) {
  if (!String(actual).includes(wanted)) throw new Error(`expected ${wanted} in ${actual}`);
}

function finish() {
  for (const { name } of performance.getEntriesByType("resource")) throw new Error(`the page requested ${name}`);
  document.body.append(["script", "finished"].join(" "));
}

/** Whether the selected event is drawn in the part of the timeline that shows, and its row is in sight. */
function isSelectionInSight() {
  const { scrollTop, clientHeight } = one("#timeline");
  const isIt = ({ event }) => event === view.selected || event === view.selected.asked;
  const isDrawn = scene.targets.some((it) => isIt(it) && it.top >= scrollTop && it.bottom <= scrollTop + clientHeight + 1);
  return isDrawn && one("[aria-selected=true]") !== null && isInSight("[aria-selected=true]");
}
