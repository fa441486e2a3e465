// Zoom and search for the flame graph that flame.c writes.
"use strict";

const SVG = "http://www.w3.org/2000/svg";
const HTML = "http://www.w3.org/1999/xhtml";
const LEAST_FRAME_WIDTH = 0.5;
const LEAST_PAGE_WIDTH = 960;
const CONTROLS_WIDTH = 360;

const page = document.documentElement;
const layout = JSON.parse(page.dataset.layout);
const byId = (id) => document.getElementById(id);
const picture = byId("frames");

const labels = Array.from(byId("labels").children, (label) => ({
  name: label.textContent,
  classes: label.getAttribute("class"),
  matches: false,
}));

// Each call comes before its callees, and `end` is the index after the last of them.
const calls = readCalls();
const callOf = new WeakMap();
let focused = calls[0];
let width = 0;

function readCalls() {
  const label = { name: "all", classes: "command", matches: false };
  const root = { index: 0, row: 0, label, start: 0, total: 0, called: 0, parent: null };
  root.base = 0;
  const all = [root];
  const path = [root];
  for (const line of byId("calls").children) {
    const numbers = line.textContent.split(" ").map(Number);
    for (let i = 0; i < numbers.length; i += layout.isDifference ? 5 : 3) {
      const parent = path[numbers[i]];
      const call = {
        index: all.length,
        row: parent.row + 1,
        label: labels[numbers[i + 1]],
        start: parent.start + parent.called,
        total: numbers[i + 2],
        called: 0,
        parent,
      };
      if (layout.isDifference) {
        [call.base, call.change] = numbers.slice(i + 3, i + 5);
        root.base += parent === root ? call.base : 0;
      }
      parent.called += call.total;
      path[call.row] = call;
      all.push(call);
    }
  }
  root.total = root.called;

  for (let i = all.length - 1; i >= 0; i--) {
    const call = all[i];
    call.end = call.end || i + 1;
    if (call.parent) {
      call.parent.end = call.parent.end || call.end;
    }
  }
  return all;
}

function setAll(element, attributes) {
  for (const [name, value] of Object.entries(attributes)) {
    element.setAttribute(name, value);
  }
  return element;
}

function add(parent, tag, attributes, text = "", namespace = SVG) {
  const element = setAll(document.createElementNS(namespace, tag), attributes);
  element.textContent = text;
  return parent.appendChild(element);
}

function fit(text, columns) {
  let used = 0;
  let shortened = "";
  for (const character of text) {
    used += character.codePointAt(0) >= 0x800 ? 2 : 1;
    if (used > columns) {
      return shortened + "\u2026";
    }
    shortened += used < columns ? character : "";
  }
  return text;
}

function share(count) {
  const percent = (100 * count) / (calls[0].total || 1);
  const unit = count === 1 ? page.dataset.unit.slice(0, -1) : page.dataset.unit;
  return `${count.toLocaleString("en-US")} ${unit} (${percent.toFixed(2)}%)`;
}

function amount(count) {
  const isTime = page.dataset.unit === "microseconds";
  return isTime ? `${(count / 1e6).toFixed(3)} s` : count.toLocaleString("en-US");
}

function change(base, newer) {
  const percent = `${newer < base ? "" : "+"}${((100 * newer) / base - 100).toFixed(1)}%`;
  return `from ${amount(base)} to ${amount(newer)}${base ? ` (${percent})` : ""}`;
}

// What follows a call's name.
function describe(call) {
  if (layout.isDifference) {
    return `: ${change(call.base, call.total - call.base)}`;
  }
  const kinds = call.label.classes.match(/kernel|inlined/g);
  const own = (call.total - call.called).toLocaleString("en-US");
  return `${kinds ? ` [${kinds.join(", ")}]` : ""}: ${share(call.total)}, ${own} in itself`;
}

// The focused call fills the width, and so do its callers below it.
function visibleBoxes() {
  const inner = width - 2 * layout.margin;
  const boxes = [];
  for (let call = focused; call; call = call.parent) {
    boxes.push({ call, x: layout.margin, width: inner });
  }

  const scale = inner / focused.total;
  for (let i = focused.index + 1; i < focused.end; ) {
    const call = calls[i];
    const x = layout.margin + (call.start - focused.start) * scale;
    if (call.total * scale >= LEAST_FRAME_WIDTH) {
      boxes.push({ call, x, width: call.total * scale });
      i++;
    } else {
      i = call.end;
    }
  }
  return boxes;
}

function drawBox(parent, box, y) {
  const { label, row } = box.call;
  const group = add(parent, "g", { class: label.classes });
  if ("change" in box.call) {
    group.classList.add(`change${box.call.change}`);
  }
  group.classList.toggle("below", row < focused.row);
  group.classList.toggle("match", label.matches);
  callOf.set(group, box.call);

  add(group, "title", {}, label.name + describe(box.call));
  add(group, "rect", { x: box.x, y, width: box.width, height: layout.row - 1 });
  const columns = Math.floor((box.width - 2 * layout.padding) / layout.character);
  if (columns >= layout.leastColumns) {
    const place = { x: box.x + layout.padding, y: y + layout.baseline };
    add(group, "text", place, fit(label.name, columns));
  }
}

function draw() {
  width = Math.max(page.clientWidth, LEAST_PAGE_WIDTH);
  const boxes = visibleBoxes();
  const rows = boxes.reduce((most, box) => Math.max(most, box.call.row + 1), 0);
  const height = layout.header + rows * layout.row + layout.margin;
  page.setAttribute("height", height);

  const drawing = document.createDocumentFragment();
  for (const box of boxes) {
    drawBox(drawing, box, height - layout.margin - (box.call.row + 1) * layout.row);
  }
  picture.textContent = "";
  picture.appendChild(drawing);

  const right = width - layout.margin;
  byId("legend").setAttribute("transform", `translate(${right})`);
  byId("matched").setAttribute("x", right);
  byId("controls").parentNode.setAttribute("x", right - CONTROLS_WIDTH);
  byId("reset").disabled = focused === calls[0];
}

// In a graph taller than the window, shows the call at the bottom with its callees above it.
function zoom(call) {
  focused = call;
  draw();
  const bottom = page.getAttribute("height") - Math.max(call.row - 2, 0) * layout.row;
  window.scrollTo(0, bottom - window.innerHeight);
}

// Names are full of ( * [ and ., so a query is a pattern only if no name holds it as it is.
function matcher(query) {
  const literal = (name) => name.toLowerCase().includes(query.toLowerCase());
  if (labels.some((label) => literal(label.name))) {
    return literal;
  }
  try {
    const pattern = new RegExp(query, "i");
    return (name) => pattern.test(name);
  } catch (notAPattern) {
    return literal;
  }
}

function search(query) {
  const matches = matcher(query);
  for (const label of labels) {
    label.matches = query !== "" && matches(label.name);
  }

  // A match inside a match counts once.
  let count = 0;
  for (let i = 0; i < calls.length; i = calls[i].label.matches ? calls[i].end : i + 1) {
    count += calls[i].label.matches ? calls[i].total : 0;
  }
  byId("matched").textContent = query ? `Matched ${share(count)}` : "";

  picture.classList.toggle("searching", query !== "");
  for (const group of picture.children) {
    group.classList.toggle("match", callOf.get(group).label.matches);
  }
}

function showDetails(call) {
  let text = "Click a frame to zoom. Press / to search, and Esc to reset.";
  if (call) {
    const columns = (width - 2 * layout.margin) / layout.character;
    const room = columns - describe(call).length - byId("matched").textContent.length - 2;
    text = fit(call.label.name, Math.floor(room)) + describe(call);
  }
  byId("details").textContent = text;
}

function onKey(event) {
  const input = byId("search");
  const isFind = event.key === "f" && (event.ctrlKey || event.metaKey);
  if (isFind || (event.key === "/" && event.target !== input)) {
    event.preventDefault();
    input.focus();
    input.select();
  } else if (event.key === "Escape") {
    input.value = "";
    input.blur();
    search("");
    zoom(calls[0]);
  }
}

function addControls() {
  const header = byId("header");
  const y = layout.header - layout.margin;
  add(header, "text", { id: "details", x: layout.margin, y });
  add(header, "text", { id: "matched", y });

  const holder = add(header, "foreignObject", { y: 5, width: CONTROLS_WIDTH, height: 26 });
  const controls = add(holder, "div", { id: "controls" }, "", HTML);
  const hint = "Search: text or pattern";
  const field = { id: "search", type: "search", placeholder: hint, "aria-label": hint };
  add(controls, "button", { id: "reset" }, "Reset zoom", HTML).onclick = () => zoom(calls[0]);
  add(controls, "input", field, "", HTML).oninput = (event) => search(event.target.value);
}

function start() {
  addControls();
  setAll(page, { class: "live", width: "100%" }).removeAttribute("viewBox");
  page.style.minWidth = `${LEAST_PAGE_WIDTH}px`;

  const callAt = (event) => callOf.get(event.target.closest("g"));
  picture.addEventListener("click", (event) => zoom(callAt(event)));
  picture.addEventListener("mouseover", (event) => showDetails(callAt(event)));
  picture.addEventListener("mouseout", () => showDetails(null));
  window.addEventListener("keydown", onKey);
  window.addEventListener("scroll", () => {
    byId("header").setAttribute("transform", `translate(0 ${window.scrollY})`);
  });

  // A scroll bar that comes or goes changes the width too, but fires no resize event.
  new ResizeObserver(() => {
    requestAnimationFrame(() => Math.max(page.clientWidth, LEAST_PAGE_WIDTH) === width || draw());
  }).observe(page);
  zoom(calls[0]);
  showDetails(null);
}

start();
