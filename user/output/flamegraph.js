// Draws the counts that flamegraph.c wrote. A target's text reaches the page only as textContent.
"use strict";

/**
 * @typedef {[name: string, kind: string, object: string, file: string, line: number,
 *     guessed: boolean]} Step
 * @typedef {object} Box One function at one place in the tree.
 * @property {Step} step
 * @property {Box | null} parent
 * @property {number} depth
 * @property {number} hits
 * @property {number[][]} paths The paths through it: a count, then step numbers from the root.
 * @property {Box[]} [children] Worked out when first drawn.
 */

const ROW_HEIGHT = 18;
const LEAST_WIDTH = 1.5;
const LEAST_LABELLED_WIDTH = 24;
const MOST_SOURCE_LINES = 8;

/** @param {string} id */
const element = (id) => /** @type {HTMLInputElement} */ (document.getElementById(id));

/** @type {{summary: string, probes: string[], paths: number[][], steps: Step[]}} */
const data = JSON.parse(element("data").textContent ?? "");
const graph = element("graph");
const scroller = /** @type {HTMLElement} */ (graph.parentElement);
const tip = element("tip");
const total = data.paths.reduce((sum, path) => sum + path[0], 0);
/** Steps that differ only in their source line share a box. */
const identities = data.steps.map((step) => step.slice(0, 3).join("\n"));
/** @type {WeakMap<EventTarget, Box>} */
const boxes = new WeakMap();

let reversed = false;
let root = makeRoot();
let zoomed = root;
/** @type {(name: string) => boolean} */
let matches = () => false;

/** @returns {Box} */
function makeRoot() {
  const paths = reversed
    ? data.paths.map((path) => [path[0], ...path.slice(1).reverse()])
    : data.paths;
  return { step: ["all", "label", "", "", 0, false], parent: null, depth: 0, hits: total, paths };
}

/** @param {Box} box @returns {Box[]} */
function childrenOf(box) {
  if (box.children) return box.children;
  const depth = box.depth + 1;
  /** @type {Map<string, Box>} */
  const found = new Map();
  for (const path of box.paths) {
    if (depth >= path.length) continue;
    const number = path[depth];
    /** @type {Box} */
    const child = found.get(identities[number]) ??
      { step: data.steps[number], parent: box, depth, hits: 0, paths: [] };
    found.set(identities[number], child);
    child.hits += path[0];
    child.paths.push(path);
  }
  box.children = [...found].sort(([a], [b]) => (a < b ? -1 : 1)).map(([, child]) => child);
  return box.children;
}

/** From 0 to 1, and the same for a name wherever it appears. @param {string} name */
function shadeOf(name) {
  let hash = 0;
  for (let i = 0; i < name.length; i++) hash = (hash * 31 + name.charCodeAt(i)) % 1009;
  return hash / 1009;
}

/** `left` and `share` are parts of the width. @param {Box} box @param {number} left
 * @param {number} share @param {number} pixels */
function drawBox(box, left, share, pixels) {
  const [name, kind] = box.step;
  const div = document.createElement("div");
  div.className = kind;
  div.classList.toggle("match", box !== root && matches(name));
  div.classList.toggle("above", box.depth < zoomed.depth);
  div.style.left = `${left * 100}%`;
  div.style.width = `${share * 100}%`;
  div.style[reversed ? "top" : "bottom"] = `${box.depth * ROW_HEIGHT}px`;
  div.style.setProperty("--shade", shadeOf(name).toFixed(2));
  if (share * pixels >= LEAST_LABELLED_WIDTH) div.textContent = name;
  boxes.set(div, box);
  return div;
}

function draw() {
  const pixels = graph.clientWidth;
  const drawn = document.createDocumentFragment();
  for (let box = zoomed.parent; box; box = box.parent) drawn.append(drawBox(box, 0, 1, pixels));
  let depth = 0;
  // A queue, since stacks can be deeper than JavaScript may recurse.
  const queue = [{ box: zoomed, left: 0, share: 1 }];
  for (let { box, left, share } of queue) {
    drawn.append(drawBox(box, left, share, pixels));
    depth = box.depth;
    for (const child of childrenOf(box)) {
      share = child.hits / zoomed.hits;
      if (share * pixels >= LEAST_WIDTH) queue.push({ box: child, left, share });
      left += share;
    }
  }
  graph.style.height = `${(depth + 1) * ROW_HEIGHT}px`;
  graph.classList.toggle("reversed", reversed);
  graph.replaceChildren(drawn);
  element("reset").disabled = zoomed === root;
  tip.hidden = true;
}

/** @param {Box} box */
function zoom(box) {
  zoomed = box;
  draw();
  graph.children[box.depth].scrollIntoView({ block: "nearest" });
}

/** @param {number} hits */
function describeHits(hits) {
  const percent = ((100 * hits) / (total || 1)).toFixed(1);
  return `${hits.toLocaleString("en")} hit${hits === 1 ? "" : "s"} (${percent}%)`;
}

/** @param {Box} box */
function describe(box) {
  const [name, kind, object] = box.step;
  /** @type {Map<string, number>} */
  const sources = new Map();
  let guessed = false;
  for (const path of box === root ? [] : box.paths) {
    const [, , , file, line, byFramePointer] = data.steps[path[box.depth]];
    const source = line ? `${file}:${line}` : file;
    if (source) sources.set(source, (sources.get(source) ?? 0) + path[0]);
    guessed ||= byFramePointer;
  }
  const lines = [kind.endsWith("inlined") ? `${name} (inlined)` : name, describeHits(box.hits)];
  if (object) lines.push(guessed ? `${object}, reached by frame pointer` : object);
  for (const [source, hits] of [...sources].sort((a, b) => b[1] - a[1]).slice(0, MOST_SOURCE_LINES))
    lines.push(sources.size > 1 ? `${source}  ${describeHits(hits)}` : source);
  if (sources.size > MOST_SOURCE_LINES)
    lines.push(`and ${sources.size - MOST_SOURCE_LINES} more lines`);
  return lines.join("\n");
}

/** @param {MouseEvent} event */
function hover(event) {
  const box = event.target && boxes.get(event.target);
  tip.hidden = !box;
  if (!box) return;
  if (event.type === "mouseover") tip.textContent = describe(box);
  tip.style.left = "0";
  const left = Math.min(event.clientX + 12, innerWidth - tip.offsetWidth - 4);
  const below = event.clientY + 16;
  const top = below + tip.offsetHeight < innerHeight ? below : event.clientY - tip.offsetHeight - 8;
  tip.style.left = `${Math.max(left, 0)}px`;
  tip.style.top = `${Math.max(top, 0)}px`;
}

/** A name matches if it holds the text, as it is or as a regular expression. */
function search() {
  const wanted = element("search").value;
  /** @type {RegExp | undefined} */
  let pattern;
  try {
    pattern = new RegExp(wanted);
  } catch {
    // Half-typed, or a name such as "operator(".
  }
  matches = (name) => wanted !== "" && (name.includes(wanted) || (pattern?.test(name) ?? false));
  const matching = data.steps.map(([name]) => matches(name));
  const hits = data.paths
    .filter((path) => path.some((number, i) => i > 0 && matching[number]))
    .reduce((sum, path) => sum + path[0], 0);
  element("matched").textContent = wanted && `Matched ${describeHits(hits)}`;
  draw();
}

graph.addEventListener("mouseover", hover);
graph.addEventListener("mousemove", hover);
graph.addEventListener("mouseleave", () => (tip.hidden = true));
graph.addEventListener("click", (event) => {
  const box = event.target && boxes.get(event.target);
  if (box) zoom(box);
});
element("search").addEventListener("input", search);
element("reset").addEventListener("click", () => zoom(root));
element("reverse").addEventListener("click", () => {
  reversed = !reversed;
  element("reverse").setAttribute("aria-pressed", String(reversed));
  root = makeRoot();
  zoom(root);
});
addEventListener("keydown", (event) => {
  if (event.target === element("search")) return;
  if (event.key === "Escape") zoom(root);
  if (event.key === "/") {
    event.preventDefault();
    element("search").focus();
  }
});
addEventListener("resize", draw);

const moreProbes = data.probes.length > 3 ? ` and ${data.probes.length - 3} more` : "";
element("title").textContent = data.probes.slice(0, 3).join(", ") + moreProbes || "No hits";
document.title = `${element("title").textContent} - stacktap`;
element("summary").textContent = data.summary;
draw();
scroller.scrollTop = scroller.scrollHeight;
