// The view as the fragment of the page's address, so that a reload, Back or a copied link shows the same.

const LISTS = { hiddenNodes: "hide", hiddenKinds: "hide-kind", opened: "open" };
const CHOICES = { level: Object.keys(LEVELS), axis: ["step", "time"], theme: ["light", "dark"] };

/** The view that the address asks for. What it leaves out, or gets wrong, has its default. */
function readAddress() {
  const [given, wanted] = [new URLSearchParams(location.hash.slice(1)), defaults()];
  for (const [name, values] of Object.entries(CHOICES)) {
    if (values.includes(given.get(name))) wanted[name] = given.get(name);
  }
  for (const [name, key] of Object.entries(LISTS)) {
    const known = name === "hiddenKinds" ? run.kinds : nodes;
    if (given.has(key)) wanted[name] = new Set(given.getAll(key).filter((value) => known.includes(value)));
  }
  wanted.query = given.get("search") ?? "";
  const [from, to] = (given.get("zoom") ?? "").split("_").map(Number);
  if (from < to && Number.isFinite(to - from)) wanted.zoom = [from, to];
  if (/^\d+$/.test(given.get("step"))) wanted.chosen = atStep(Number(given.get("step"))) ?? wanted.chosen;
  return wanted;
}

// Browsers ignore a page that changes its address too often, as a held key would. Safari allows 100 times in 30 s.
const addressing = { spare: 40, isStale: false };
setInterval(() => {
  addressing.spare = Math.min(40, addressing.spare + 1);
  if (addressing.isStale) writeAddress();
}, 500);

function writeAddress() {
  const given = new URLSearchParams(view.chosen ? { step: view.chosen.step } : {});
  for (const name of Object.keys(CHOICES)) if (view[name]) given.set(name, view[name]);
  if (view.query) given.set("search", view.query);
  for (const [name, key] of Object.entries(LISTS)) for (const value of view[name]) given.append(key, value);
  if (!view.opened.size && run.remarks.length) given.set(LISTS.opened, "");
  if (isZoomed()) given.set("zoom", [scene.from, scene.to].map((end) => +end.toPrecision(12)).join("_"));
  addressing.isStale = location.hash !== `#${given}`;
  if (addressing.isStale && addressing.spare > 0) {
    history.replaceState(null, "", `#${given}`);
    Object.assign(addressing, { spare: addressing.spare - 1, isStale: false });
  }
}
