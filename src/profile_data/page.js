// Draws the profile page. All that the reader has chosen is in the URL's fragment.
/* global loadProfile, weighStacks, buildTree, invertTree, childrenOf, sumFunctions, sumLines */
/* global sumOverTime */
"use strict";

const VIEWS = {
  flame: "Flame graph",
  inverted: "Inverted",
  functions: "Functions",
  lines: "Lines",
};
const ROW_HEIGHT = 19;
const LEAST_FRAME_WIDTH = 1;
const LEAST_LABEL_WIDTH = 24;
const MOST_ROWS = 500;
const TIMELINE_PARTS = 300;
const STATE_COLOURS = ["#e8913a", "#a98bd0", "#7fc0b9", "#7fc0b9"];

const profile = loadProfile(
  JSON.parse(document.querySelector("script[type='application/json']").textContent),
);
const nodeOf = new WeakMap();
const parts = {};
let sums = null; // of the selection, until that changes

function add(parent, tag, properties = {}) {
  return parent.appendChild(Object.assign(document.createElement(tag), properties));
}

function readChoices() {
  const given = new URLSearchParams(location.hash.slice(1));
  const numbers = (key) => (given.get(key) || "").split("_").filter(Boolean).map(Number);
  const range = numbers("range");
  return {
    view: Object.keys(VIEWS).includes(given.get("view")) ? given.get("view") : "flame",
    search: given.get("search") || "",
    sort: given.get("sort") === "total" ? "total" : "self",
    zoom: numbers("zoom"),
    threads: given.has("threads") ? new Set(numbers("threads")) : null,
    range: range[0] < range[1] ? range : null,
    inlines: given.get("inlines") !== "0",
    libraries: given.get("libraries") !== "0",
  };
}

// A null value takes its key out. Typing replaces the entry in the history, and the rest add one.
function choose(changes) {
  const given = new URLSearchParams(location.hash.slice(1));
  for (const [key, value] of Object.entries(changes)) {
    if (value === null) {
      given.delete(key);
    } else {
      given.set(key, Array.isArray(value) ? value.join("_") : value);
    }
  }
  if ("search" in changes) {
    location.replace(`#${given}`);
  } else {
    location.hash = given.toString();
  }
}

function sumsOf(choices) {
  const { threads, range, inlines, libraries } = choices;
  const key = JSON.stringify([threads && Array.from(threads), range, inlines, libraries]);
  if (!sums || sums.key !== key) {
    const weighed = weighStacks(profile, choices);
    const tree = buildTree(profile, weighed, choices);
    sums = { key, weighed, tree, inverted: invertTree(tree), total: tree.root.total };
  }
  return sums;
}

function duration(microseconds) {
  const isShort = microseconds < 1e6;
  return isShort ? `${(microseconds / 1e3).toFixed(1)} ms` : `${(microseconds / 1e6).toFixed(2)} s`;
}

function amount(count) {
  const counted = `${Math.round(count).toLocaleString("en-US")} ${profile.unit}`;
  return profile.periodUs ? duration(count * profile.periodUs) : counted;
}

const percent = (count) => `${((100 * count) / sums.total).toFixed(1)}%`;
const matches = (text, choices) => text.toLowerCase().includes(choices.search.toLowerCase());
const homeOf = (fn) => [fn.module, fn.file].filter(Boolean).join(", ");

function showDetails(node) {
  parts.name.textContent = node.fn.name;
  const facts = [`${amount(node.total)} (${percent(node.total)})`];
  facts.push(node.self ? `${amount(node.self)} in itself` : "");
  facts.push(node.inlined ? "inlined" : "", homeOf(node.fn));
  parts.facts.textContent = facts.filter(Boolean).join(" \u00b7 ");
}

function pathTo(node) {
  const path = [];
  for (; node.parent; node = node.parent) {
    path.push(node.fn.id);
  }
  return path.reverse();
}

function drawFrame(graph, { node, row, left, width }, choices) {
  const frame = add(graph, "div", { className: `frame ${node.fn.kind} s${node.fn.id % 3}` });
  frame.classList.toggle("inlined", Boolean(node.inlined));
  frame.classList.toggle("faded", !matches(node.fn.name, choices));
  frame.textContent = width >= LEAST_LABEL_WIDTH ? node.fn.name : "";
  frame.style.cssText = `top:${row * ROW_HEIGHT}px;left:${left}px;width:${width}px`;
  nodeOf.set(frame, node);
}

// The zoomed frame and its ancestors fill the width. The widest child comes first.
function layOut(root, zoom, width) {
  const boxes = [{ node: root, row: 0, left: 0, width }];
  for (const id of zoom) {
    const node = childrenOf(boxes[boxes.length - 1].node).get(id);
    if (!node) {
      break;
    }
    boxes.push({ node, row: boxes.length, left: 0, width });
  }

  const focused = boxes[boxes.length - 1].node;
  const scale = width / focused.total;
  for (let i = boxes.length - 1; i < boxes.length; i++) {
    let left = boxes[i].left;
    const children = Array.from(childrenOf(boxes[i].node).values());
    for (const node of children.sort((a, b) => b.total - a.total)) {
      const box = { node, row: boxes[i].row + 1, left, width: node.total * scale };
      if (box.width >= LEAST_FRAME_WIDTH) {
        boxes.push(box);
      }
      left += box.width;
    }
  }
  return { boxes, focused };
}

function drawGraph(root, choices) {
  const { boxes, focused } = layOut(root, choices.zoom, parts.view.clientWidth);
  const graph = add(document.createDocumentFragment(), "div", { id: "graph" });
  graph.style.height = `${(boxes[boxes.length - 1].row + 1) * ROW_HEIGHT}px`;
  boxes.forEach((box) => drawFrame(graph, box, choices));

  graph.onmouseover = ({ target }) => showDetails(nodeOf.get(target) || focused);
  graph.onmouseleave = () => showDetails(focused);
  graph.onclick = ({ target }) => choose({ zoom: pathTo(nodeOf.get(target) || focused) });
  parts.view.appendChild(graph);
  showDetails(focused);
}

function drawTable(rows, headings, cellsOf) {
  if (rows.length === 0) {
    add(parts.view, "p", { textContent: "Nothing to list." });
    return;
  }
  const table = add(parts.view, "table");
  const head = add(add(table, "thead"), "tr");
  for (const [textContent, sort] of headings) {
    const cell = add(head, "th", { colSpan: sort ? 2 : 1, className: sort ? "number" : "" });
    add(cell, sort ? "button" : "span", { textContent, onclick: sort && (() => choose({ sort })) });
  }

  const body = add(table, "tbody");
  for (const row of rows.slice(0, MOST_ROWS)) {
    const line = add(body, "tr");
    const [counts, texts] = cellsOf(row);
    for (const textContent of counts.flatMap((count) => [percent(count), amount(count)])) {
      add(line, "td", { className: "number", textContent });
    }
    texts.forEach((textContent) => add(line, "td", { textContent }));
  }
  if (rows.length > MOST_ROWS) {
    add(parts.view, "p", { textContent: `And ${rows.length - MOST_ROWS} more, for a search.` });
  }
}

function drawFunctions(choices) {
  const rows = sumFunctions(sums.tree).filter((row) => matches(row.fn.name, choices));
  rows.sort((a, b) => b[choices.sort] - a[choices.sort] || b.total - a.total);
  const headings = [["Self", "self"], ["Total", "total"], ["Function"], ["In"]];
  drawTable(rows, headings, (row) => [
    [row.self, row.total],
    [row.fn.name, homeOf(row.fn)],
  ]);
}

function drawLines(choices) {
  const all = sumLines(profile, sums.weighed, choices);
  const hasSource = all.some((row) => row.source);
  const textsOf = (row) => [row.place, row.fn.name, ...(hasSource ? [row.source] : [])];
  const rows = all.filter((row) => textsOf(row).some((text) => matches(text, choices)));
  rows.sort((a, b) => b.self - a.self);
  const headings = [["Self", "self"], ["Line"], ["Function"], ...(hasSource ? [["Source"]] : [])];
  drawTable(rows, headings, (row) => [[row.self], textsOf(row)]);
}

// A match inside a match counts once.
function countMatches(choices) {
  let count = 0;
  for (const work = Array.from(sums.tree.root.children.values()); work.length > 0; ) {
    const node = work.pop();
    if (matches(node.fn.name, choices)) {
      count += node.total;
    } else {
      node.children.forEach((child) => work.push(child));
    }
  }
  return count;
}

function drawTimeline(choices) {
  const byState = sumOverTime(profile, choices.threads, TIMELINE_PARTS);
  const heightOf = (part) => byState.reduce((sum, counts) => sum + counts[part], 0);
  const most = Math.max(...byState[0].map((count, part) => heightOf(part)));
  const { width, height } = parts.canvas;
  const pen = parts.canvas.getContext("2d");
  pen.clearRect(0, 0, width, height);
  for (let part = 0; part < TIMELINE_PARTS; part++) {
    let top = height;
    byState.forEach((counts, state) => {
      const size = (counts[part] / most) * height;
      pen.fillStyle = STATE_COLOURS[state];
      pen.fillRect((part * width) / TIMELINE_PARTS, (top -= size), width / TIMELINE_PARTS, size);
    });
  }
  showRange(choices.range);
}

function showRange(range) {
  const [from, to] = range || [0, profile.durationUs];
  const share = (time) => `${(100 * time) / profile.durationUs}%`;
  parts.picked.style.cssText = `left:${share(from)};width:${share(to - from)}`;
  parts.picked.hidden = parts.wholeTime.hidden = !range;
  const hint = range ? "" : ". Drag to pick a range.";
  parts.range.textContent = `From ${duration(from)} to ${duration(to)}${hint}`;
}

function showChoices(choices) {
  for (const [view, button] of Object.entries(parts.tabs)) {
    button.setAttribute("aria-pressed", view === choices.view);
  }
  if (document.activeElement !== parts.search) {
    parts.search.value = choices.search;
  }
  parts.inlines.checked = choices.inlines;
  parts.libraries.checked = choices.libraries;
  for (const [thread, box] of parts.boxes) {
    box.checked = !choices.threads || choices.threads.has(thread);
  }
  const count = Array.from(parts.boxes.values()).filter((box) => box.checked).length;
  parts.threads.textContent = `Threads: ${count} of ${parts.boxes.size}`;
}

function draw() {
  const choices = readChoices();
  const previous = sums;
  sumsOf(choices);
  showChoices(choices);
  if (profile.hasTimes && sums !== previous) {
    drawTimeline(choices);
  }

  const isGraph = choices.view === "flame" || choices.view === "inverted";
  parts.view.textContent = parts.matched.textContent = "";
  parts.details.hidden = !isGraph || sums.total === 0;
  if (sums.total === 0) {
    add(parts.view, "p", { textContent: "Nothing was counted in these threads and this time." });
    return;
  }
  if (choices.search) {
    const count = countMatches(choices);
    parts.matched.textContent = count ? `Matched ${percent(count)}` : "No function matches";
  }
  if (isGraph) {
    drawGraph(choices.view === "flame" ? sums.tree.root : sums.inverted, choices);
  } else {
    (choices.view === "functions" ? drawFunctions : drawLines)(choices);
  }
}

function addSwitch(parent, key, text) {
  const label = add(parent, "label");
  const onchange = ({ target }) => choose({ [key]: target.checked ? null : 0, zoom: null });
  parts[key] = add(label, "input", { type: "checkbox", id: key, onchange });
  label.append(text);
}

function addThreadPicker(parent) {
  const totals = new Map();
  for (const { thread, count } of profile.stacks) {
    totals.set(thread, (totals.get(thread) || 0) + count);
  }
  const picker = add(parent, "details", { id: "threads", hidden: totals.size < 2 });
  parts.threads = add(picker, "summary");
  parts.boxes = new Map();

  const list = add(picker, "div");
  const pick = (threads) => () => choose({ threads });
  const pickChecked = () => {
    const checked = Array.from(parts.boxes.keys()).filter((each) => parts.boxes.get(each).checked);
    choose({ threads: checked.length < parts.boxes.size ? checked : null });
  };
  add(list, "button", { textContent: "All", onclick: pick(null) });
  for (const [thread, count] of Array.from(totals).sort((a, b) => b[1] - a[1])) {
    const row = add(list, "div");
    const label = add(row, "label");
    parts.boxes.set(thread, add(label, "input", { type: "checkbox", onchange: pickChecked }));
    label.append(`${profile.threads[thread].label}, ${amount(count)}`);
    add(row, "button", { textContent: "only", onclick: pick([thread]) });
  }
}

function addTimeline() {
  const section = add(document.body, "section", { id: "time", hidden: !profile.hasTimes });
  const timeline = add(section, "div", { id: "timeline" });
  parts.canvas = add(timeline, "canvas", { width: 4 * TIMELINE_PARTS, height: 80 });
  parts.picked = add(timeline, "div", { id: "picked" });
  parts.range = add(section, "span", { id: "range" });
  const onclick = () => choose({ range: null });
  parts.wholeTime = add(section, "button", { textContent: "Whole time", onclick });

  const timeAt = ({ clientX }) => {
    const { left, width } = timeline.getBoundingClientRect();
    return Math.round(Math.min(Math.max((clientX - left) / width, 0), 1) * profile.durationUs);
  };
  timeline.onpointerdown = (down) => {
    const rangeTo = (event) => [timeAt(down), timeAt(event)].sort((a, b) => a - b);
    timeline.setPointerCapture(down.pointerId);
    timeline.onpointermove = (move) => showRange(rangeTo(move));
    timeline.onpointerup = (up) => {
      const range = Math.abs(up.clientX - down.clientX) > 2 ? rangeTo(up) : null;
      timeline.onpointermove = timeline.onpointerup = null;
      showRange(range);
      choose({ range });
    };
  };
}

function addControls() {
  const bar = add(document.body, "nav");
  parts.tabs = {};
  for (const [view, textContent] of Object.entries(VIEWS)) {
    const onclick = () => choose({ view, zoom: null });
    parts.tabs[view] = add(bar, "button", { id: `show-${view}`, textContent, onclick });
  }
  addSwitch(bar, "inlines", "Inlined calls");
  addSwitch(bar, "libraries", "Library frames");
  addThreadPicker(bar);

  const oninput = ({ target }) => choose({ search: target.value || null });
  parts.search = add(bar, "input", { type: "search", id: "search", oninput });
  parts.search.placeholder = "Search";
  parts.search.setAttribute("aria-label", "Search");
  parts.matched = add(bar, "span", { id: "matched" });
}

function start() {
  document.title = profile.title;
  const header = add(document.body, "header");
  add(header, "h1", { textContent: profile.title });
  add(header, "p", { textContent: profile.totals });
  profile.notes.forEach((textContent) => add(header, "p", { className: "note", textContent }));
  addTimeline();
  addControls();
  parts.view = add(document.body, "main");
  parts.details = add(document.body, "footer");
  parts.name = add(parts.details, "div", { id: "name" });
  parts.facts = add(parts.details, "div", { id: "facts" });

  window.addEventListener("hashchange", draw);
  window.addEventListener("resize", draw);
  draw();
}

start();
