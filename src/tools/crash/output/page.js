// Draws the crashes that the page holds as JSON. Text from them only ever becomes a text node.
"use strict";

const PAGE_SIZE = 100; // items of a list before a "more" button
const FIRST_CRASHES = 5; // of a group, so that the next groups stay in sight
const EAGER_FRAMES = 5000; // up to this many, folded parts are drawn too, for the browser to find

const main = document.getElementById("groups");
const search = document.getElementById("search");
const signals = main.dataset.signals.split(" ");
const scripts = document.querySelectorAll("script[type='application/json']");
const records = Array.from(scripts, (script) => JSON.parse(script.textContent));
const crashes = records.filter((record) => !record.error);
const sum = (items, sizeOf) => items.reduce((total, item) => total + sizeOf(item), 0);
const isEager = sum(crashes, (crash) => sum(crash.threads, (t) => t.stack.length)) <= EAGER_FRAMES;
let wanted = "";

function element(tag, className, ...children) {
  const made = document.createElement(tag);
  made.className = className;
  made.append(...children.filter(Boolean));
  return made;
}

const span = (className, text) => text && element("span", className, text);
const counted = (count, one, many) => `${count.toLocaleString("en")} ${count === 1 ? one : many}`;
const has = (...texts) => texts.some((text) => text && text.toLowerCase().includes(wanted));
const causeOf = (crash) =>
  [crash.signal && (signals[crash.signal] || `signal ${crash.signal}`), crash.cause]
    .filter(Boolean)
    .join(", ");
const placeOf = (frame) => frame.file && (frame.line ? `${frame.file}:${frame.line}` : frame.file);
const frameMatches = (frame) => has(frame.function, placeOf(frame));
const entryMatches = (entry) =>
  !entry.repeats &&
  (has(entry.module, entry.address, entry.logged_name) || entry.frames.some(frameMatches));
const threadMatches = (thread) => has(thread.name) || thread.stack.some(entryMatches);
const crashMatches = (crash) =>
  has(crash.input, crash.program, crash.format, causeOf(crash)) ||
  crash.threads.some(threadMatches);

// A part that folds, and is filled when it first opens.
function fold(className, heading, isOpen, fill) {
  const details = element("details", className, element("summary", "", ...heading));
  details.open = isOpen;
  if (isOpen || isEager) {
    fill(details);
  } else {
    details.addEventListener("toggle", () => fill(details), { once: true });
  }
  return details;
}

function appendInPages(parent, items, drawItem, size = PAGE_SIZE, first = 0) {
  const end = first + size;
  parent.append(...items.slice(first, end).map((item, index) => drawItem(item, first + index)));
  if (end < items.length) {
    const more = element("button", "", `Show more (${items.length - end} left)`);
    more.addEventListener("click", () => {
      more.remove();
      appendInPages(parent, items, drawItem, PAGE_SIZE, end);
    });
    parent.append(more);
  }
}

function drawEntry(parent, entry, number) {
  const library = entry.module && entry.module.split("/").pop();
  const classes = ["frame", wanted && entryMatches(entry) && "match", entry.guess && "guess"];
  (entry.frames.length ? entry.frames : [{}]).forEach((frame, depth) => {
    const where = placeOf(frame) || (entry.reason && `(${entry.reason.replace(/_/g, " ")})`);
    const shown = frame.function || entry.logged_name;
    const name = [span("faint", depth && "inlined in"), span("name", shown || "??")];
    const row = element(
      "div",
      classes.filter(Boolean).join(" "),
      element("span", "faint", !depth && `#${number}${entry.guess ? "?" : ""}`),
      element("span", "", ...name, span("faint", where)),
      element("span", "faint", !depth && [library, entry.address].filter(Boolean).join(" "))
    );
    row.title = entry.problem || entry.module || "";
    parent.append(row);
  });
}

function drawStack(parent, stack) {
  let number = 0;
  for (const entry of stack) {
    if (entry.repeats) {
      const range = `#${number} to #${number + entry.repeats - 1}`;
      const model = `#${number - entry.period} to #${number - 1}`;
      parent.append(element("div", "note", `${range} repeat ${model}`));
    } else {
      drawEntry(parent, entry, number);
    }
    number += entry.repeats || 1;
  }
}

function drawThread(thread, index) {
  const heading = [
    span("", thread.role || ["Thread", thread.tid, thread.name].filter(Boolean).join(" ")),
    span("cause", thread.crashed && "crashed"),
    span("faint", counted(sum(thread.stack, (entry) => entry.repeats || 1), "frame", "frames")),
  ];
  const isOpen = index === 0 || (wanted !== "" && threadMatches(thread));
  return fold("thread", heading, isOpen, (details) => {
    drawStack(details, thread.stack);
    if (thread.note) {
      details.append(element("div", "note", thread.note));
    }
  });
}

function drawCrash(crash, index) {
  const facts = [crash.format, crash.program, crash.pid && `pid ${crash.pid}`];
  const heading = [
    span("", crash.line > 1 ? `${crash.input}:${crash.line}` : crash.input),
    span("cause", causeOf(crash)),
    span("faint", facts.filter(Boolean).join(", ")),
  ];
  return fold("crash", heading, index === 0, (into) =>
    appendInPages(into, crash.threads, drawThread)
  );
}

// Each cause with its count, the most frequent first; as the text report has it.
function causesOf(members) {
  const counts = new Map();
  const longAddress = /0x0*[1-9a-f][0-9a-f]{7,}/g; // it differs from run to run
  const causes = members.map((crash) => causeOf(crash).replace(longAddress, "0x..."));
  causes.forEach((cause) => counts.set(cause, (counts.get(cause) || 0) + 1));
  const sorted = [...counts].sort((a, b) => b[1] - a[1]);
  if (sorted.length === 1) {
    return sorted[0][0];
  }
  const shown = sorted.slice(0, 3).map(([cause, n]) => `${cause || "no cause given"} (${n})`);
  const rest = sum(sorted.slice(3), ([, count]) => count);
  return [...shown, rest && `other causes (${rest})`].filter(Boolean).join("; ");
}

function drawGroup(members, index) {
  const [top, ...callers] = members[0].group;
  const heading = [
    span("count", members.length.toLocaleString("en")),
    span("name", top || "no frames"),
    span("faint", callers.map((name) => `\u2190 ${name}`).join(" ")),
    span("cause", causesOf(members)),
  ];
  return fold("group", heading, index === 0, (into) =>
    appendInPages(into, members, drawCrash, FIRST_CRASHES)
  );
}

function draw() {
  wanted = search.value.trim().toLowerCase();
  const shown = wanted ? crashes.filter(crashMatches) : crashes;
  const groups = new Map();
  for (const crash of shown) {
    const key = JSON.stringify(crash.group);
    groups.set(key, groups.get(key) || []).get(key).push(crash);
  }

  const total = counted(crashes.length, "crash", "crashes");
  document.getElementById("title").textContent =
    `${wanted ? `${shown.length} of ` : ""}${total} in ${counted(groups.size, "group", "groups")}`;
  main.replaceChildren();
  appendInPages(main, [...groups.values()].sort((a, b) => b.length - a.length), drawGroup);
}

function drawFailures() {
  const failures = records.filter((record) => record.error);
  if (failures.length) {
    const list = element("ul", "");
    appendInPages(list, failures, ({ input, error }) => element("li", "", `${input}: ${error}`));
    main.after(element("section", "failures", element("h2", "", "Inputs without a crash"), list));
  }
}

search.addEventListener("input", draw);
draw();
drawFailures();
