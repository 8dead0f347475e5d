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

function clickLabel({ x, y }) {
  const { left, top } = one("canvas").getBoundingClientRect();
  one("canvas").dispatchEvent(new MouseEvent("click", { clientX: left + x + 12, clientY: top + y }));
}

function expect(actual, wanted) {
  if (!String(actual).includes(wanted)) throw new Error(`expected ${wanted} in ${actual}`);
}

function finish() {
  for (const { name } of performance.getEntriesByType("resource")) throw new Error(`the page requested ${name}`);
  document.body.append(["script", "finished"].join(" "));
}
