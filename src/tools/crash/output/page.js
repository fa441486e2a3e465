// Draws the crashes that the page holds; page.c says in what form. Text from them only ever becomes
// a text node. Each line is first made as a list of [class, text], so that what is drawn, what is
// searched and what is copied are the same.
/* global BigInt */
"use strict";

const PAGE_SIZE = 100; // items of a list before a "more" button
const FIRST_CRASHES = 5; // of a group, so that the next groups stay in sight
const FIRST_LINES = 1000; // of a stack
const EAGER_CRASHES = 200; // up to this many, folded parts are drawn too, for the browser to find
const DEATH_MARK = "died here"; // page.css draws it, so that it is not copied

const main = document.getElementById("groups");
const search = document.getElementById("search");
const values = [];
const crashes = [];
const failures = [];
let words = [];

function readRecords() {
  for (const line of document.getElementById("records").textContent.split("\n")) {
    if (line[0] === "=") {
      values.push(JSON.parse(line.slice(1)));
    } else if (line[0] === "{") {
      const { input, error } = JSON.parse(line);
      failures.push(`${input}: ${values[error]}`);
    } else if (line) {
      const [folder, name, at, pid, group, facts, threads, bases] = JSON.parse(line);
      const place = values[folder] + name + (at > 1 ? `:${at}` : "");
      crashes.push({ place, pid, group, facts: values[facts], threads, bases });
    }
  }
}

const sum = (items, sizeOf) => items.reduce((total, item) => total + sizeOf(item), 0);
const counted = (count, one, many) => `${count.toLocaleString("en")} ${count === 1 ? one : many}`;
const present = (parts) => parts.filter(([, text]) => text);
const textOf = (parts) => parts.map(([, text]) => text).join(" ");

// The lines

function addressOf(bases, id) {
  const [index, offset] = values[id];
  const address = BigInt.asUintN(64, BigInt(`0x${bases[index]}000`) + BigInt(offset));
  return address ? `0x${address.toString(16)}` : "";
}

function functionParts([name, file, line, column, variables = []], facts) {
  const given = variables.filter(([, , , isArgument]) => isArgument);
  const place = values[file] && [values[file], line, line && column].filter(Boolean).join(":");
  const reason = facts.reason && !line && `(${facts.reason.replace(/_/g, " ")})`;
  return [
    ["name", values[name] || "??"],
    ["values", given.length && `(${given.map(([key, , value]) => `${key}=${value}`).join(", ")})`],
    ["place", place && `at ${place}`],
    ["faint", !place && reason],
  ];
}

// Without a number and an address, it has what is the same wherever the frame occurs.
function frameLines(id, number, address, death) {
  const [, , chain, factsId] = values[id];
  const facts = values[factsId];
  const library = facts.module && facts.module.split("/").pop();
  return chain.flatMap((call, level) => {
    const isDeath = death && death.number === number && death.level === level;
    const parts = present([
      ["faint", level ? "    inlined in" : number !== undefined && `#${number}`.padEnd(3)],
      ...functionParts(call, facts),
      ["faint", !level && facts.mark && `[${facts.mark}]`],
      ["faint", !level && [library, address].filter(Boolean).join(" ")],
      ["cause", !level && facts.problem && `[${facts.problem}]`],
    ]);
    const kind = ["frame", isDeath && "death", facts.mark === "guess" && "guess"];
    const lines = [{ kind: kind.filter(Boolean).join(" "), parts, title: facts.module }];
    if (isDeath && death.source) {
      const margin = ["faint", `${call[2]} |`.padStart(10)];
      lines.push({ kind: "source", parts: [margin, ["", death.source]] });
    }
    for (const [name, type, value] of (call[4] || []).filter((variable) => !variable[3])) {
      const local = [["faint", `        ${values[type]}`], ["values", `${name} = ${value}`]];
      lines.push({ kind: "local", parts: local });
    }
    return lines;
  });
}

function repeatLine([length, period], number) {
  const text = `#${number} to #${number + length - 1} repeat #${number - period} to #${number - 1}`;
  return { kind: "note", parts: [["", `    ... ${text}`]] };
}

function waitText({ kind, name, address, owner }) {
  if (kind === "thread") {
    return `waits for thread ${owner}`;
  }
  return `waits for ${kind} ${name || address}${owner ? `, held by thread ${owner}` : ""}`;
}

const frameCount = (stack) => sum(values[stack], (entry) => entry[0] || 1);

function stackLines(crash, { head, stack }) {
  const bases = crash.bases.split(" ");
  let next = 0;
  const lines = values[stack].flatMap((entry) => {
    const number = next;
    next += entry[0] || 1;
    return entry[0]
      ? [repeatLine(entry, number)]
      : frameLines(entry, number, addressOf(bases, entry), head.death);
  });
  return head.note ? [...lines, { kind: "note", parts: [["", `    (${head.note})`]] }] : lines;
}

// Threads that differ in nothing but their ids are one.
function threadsOf(crash) {
  const folded = new Map();
  for (let at = 0; at < crash.threads.length; at += 3) {
    const [tid, head, stack] = crash.threads.slice(at, at + 3);
    const key = tid ? `${head} ${stack}` : at;
    if (!folded.has(key)) {
      folded.set(key, { tids: [], head: values[head], stack });
    }
    folded.get(key).tids.push(...(tid ? [tid] : []));
  }
  return [...folded.values()];
}

function threadHeading({ tids, head, stack }) {
  const label = [tids.length > 1 ? "Threads" : "Thread", tids.join(", "), head.name];
  return present([
    ["", head.role || label.filter(Boolean).join(" ")],
    ["cause", head.crashed && "crashed"],
    ["cause", head.wait && waitText(head.wait)],
    ["faint", counted(frameCount(stack), "frame", "frames")],
  ]);
}

function crashHeading({ place, pid, facts }) {
  const details = [facts.format, facts.program, pid && `pid ${pid}`];
  return present([
    ["", place],
    ["cause", facts.cause],
    ["faint", details.filter(Boolean).join(", ")],
  ]);
}

function groupHeading(group) {
  const [top, ...callers] = values[group].map((name) => values[name]);
  return present([
    ["name", top || "no frames"],
    ["faint", callers.map((name) => `\u2190 ${name}`).join(" ")],
  ]);
}

// Long addresses differ from run to run.
const generalCause = ({ facts }) => facts.cause.replace(/0x0*[1-9a-f][0-9a-f]{7,}/g, "0x...");

// Each cause with its count, the most frequent first; as the text report has it.
function causesOf(members) {
  const counts = new Map();
  members.map(generalCause).forEach((cause) => counts.set(cause, (counts.get(cause) || 0) + 1));
  const sorted = [...counts].sort((a, b) => b[1] - a[1]);
  if (sorted.length === 1) {
    return sorted[0][0];
  }
  const shown = sorted.slice(0, 3).map(([cause, n]) => `${cause || "no cause given"} (${n})`);
  const rest = sum(sorted.slice(3), ([, count]) => count);
  return [...shown, rest && `other causes (${rest})`].filter(Boolean).join("; ");
}

function copiedText(crash, thread) {
  const lines = stackLines(crash, thread).map((line) => textOf(line.parts));
  const heading = [textOf(crashHeading(crash)), ...crash.facts.findings];
  return [...heading, textOf(threadHeading(thread)), ...lines, ""].join("\n");
}

// The search

const includes = (text, word) => text.toLowerCase().includes(word);

function memoized(compute) {
  const known = new Map();
  return (key) => {
    if (!known.has(key)) {
      known.set(key, compute(key));
    }
    return known.get(key);
  };
}

const frameText = memoized((id) =>
  frameLines(id).map((line) => textOf(line.parts)).join(" ").toLowerCase()
);

// All of a crash's text but its frames'.
function outerText(crash) {
  if (!crash.text) {
    const threads = threadsOf(crash).flatMap((thread) => {
      const { note, death } = thread.head;
      const marks = death ? [DEATH_MARK, death.source] : [];
      return [textOf(threadHeading(thread)), note && `(${note})`, ...marks];
    });
    const heading = textOf([...groupHeading(crash.group), ...crashHeading(crash)]);
    const parts = [heading, generalCause(crash), ...crash.facts.findings, ...threads];
    crash.text = parts.join(" ").toLowerCase();
  }
  return crash.text;
}

// Shared frames and stacks are searched once. Numbers and addresses are each crash's own.
function matcherFor(word) {
  const isInStack = memoized((stack) =>
    values[stack].some((entry) => !entry[0] && frameText(entry).includes(word))
  );
  const isInLines = (crash, thread) =>
    stackLines(crash, thread).some((line) => includes(textOf(line.parts), word));
  const hasAddress = (crash, stack) => {
    const bases = crash.bases.split(" ");
    return values[stack].some((entry) => !entry[0] && addressOf(bases, entry).includes(word));
  };
  const mayBeAddress = /^(0?x)?[0-9a-f]*$/.test(word);
  const mayBeInMargin = /^(#\d*|\||\.+|to|repeat)$/.test(word);
  return (crash) =>
    crash.threads.some((stack, at) => at % 3 === 2 && isInStack(stack)) ||
    outerText(crash).includes(word) ||
    (mayBeAddress && crash.threads.some((stack, at) => at % 3 === 2 && hasAddress(crash, stack))) ||
    (mayBeInMargin && threadsOf(crash).some((thread) => isInLines(crash, thread)));
}

const isMatch = (parts) => words.some((word) => includes(textOf(parts), word));

// Drawing

function element(tag, className, ...children) {
  const made = document.createElement(tag);
  made.className = className;
  made.append(...children.filter(Boolean));
  return made;
}

// A narrow screen breaks a path after a slash.
const breakable = (text) =>
  text.split(/(?<=\/)/).flatMap((piece, at) => [at && document.createElement("wbr"), piece]);

const spans = (parts) =>
  parts.flatMap(([className, text], at) => [
    at && " ",
    element("span", className, ...(className === "place" ? breakable(text) : [text])),
  ]);

function link(href, text) {
  const made = element("a", "", text);
  made.href = href;
  return made;
}

function button(text, onClick) {
  const made = element("button", "", text);
  made.addEventListener("click", () => onClick(made));
  return made;
}

// A part that folds, and is filled when it first opens.
function fold(className, heading, isOpen, fill) {
  const details = element("details", className, element("summary", "", ...spans(heading)));
  details.open = isOpen;
  if (isOpen || crashes.length <= EAGER_CRASHES) {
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
    const more = button(`Show more (${items.length - end} left)`, (self) => {
      self.remove();
      appendInPages(parent, items, drawItem, Math.max(size, PAGE_SIZE), end);
    });
    more.className = "more";
    parent.append(more);
  }
}

// A page that came by plain HTTP has no navigator.clipboard, but the older way works everywhere.
function copy(text, source) {
  const fill = (event) => {
    event.clipboardData.setData("text/plain", text);
    event.preventDefault();
  };
  document.addEventListener("copy", fill);
  source.textContent = document.execCommand("copy") ? "Copied" : "Not copied";
  document.removeEventListener("copy", fill);
  source.addEventListener("blur", () => (source.textContent = "Copy"), { once: true });
}

function drawLine({ kind, parts, title }) {
  const line = element("div", `line ${kind}${isMatch(parts) ? " match" : ""}`, ...spans(parts));
  line.title = title || "";
  return line;
}

function drawThread(crash, thread, index, linkedThread) {
  const heading = threadHeading(thread);
  const isFound =
    words.length > 0 &&
    (isMatch(heading) || stackLines(crash, thread).some((line) => isMatch(line.parts)));
  return fold("thread", heading, index === linkedThread || isFound, (details) => {
    const stack = element("div", "stack");
    const address = `#${new URLSearchParams({ crash: crash.place, thread: index })}`;
    const copier = button("Copy", (self) => copy(copiedText(crash, thread), self));
    appendInPages(stack, stackLines(crash, thread), drawLine, FIRST_LINES);
    details.append(stack, element("div", "actions", copier, link(address, "Link")));
  });
}

function drawCrash(crash, index, linkedThread) {
  return fold("crash", crashHeading(crash), index === 0, (details) => {
    details.append(...crash.facts.findings.map((text) => element("p", "finding", text)));
    const threads = threadsOf(crash);
    const drawItem = (thread, at) => drawThread(crash, thread, at, linkedThread);
    appendInPages(details, threads, drawItem, Math.max(PAGE_SIZE, linkedThread + 1));
  });
}

function drawGroup(members, index, linkedThread) {
  const heading = present([
    ["count", members.length.toLocaleString("en")],
    ...groupHeading(members[0].group),
    ["cause", causesOf(members)],
  ]);
  const drawItem = (crash, at) => drawCrash(crash, at, linkedThread);
  return fold("group", heading, index === 0, (details) =>
    appendInPages(details, members, drawItem, FIRST_CRASHES)
  );
}

const hasAllWords = (text) => words.every((word) => includes(text, word));

function drawFailures() {
  const shown = failures.filter(hasAllWords);
  if (shown.length) {
    const list = element("ul", "");
    appendInPages(list, shown, (text) => element("li", "", text));
    main.append(element("section", "failures", element("h2", "", "Inputs without a crash"), list));
  }
}

function filterNotes() {
  const notes = [...document.querySelectorAll("#notes li")];
  notes.forEach((note) => (note.hidden = !hasAllWords(note.textContent)));
  if (notes.length) {
    document.getElementById("notes").hidden = notes.every((note) => note.hidden);
  }
}

function emptyText(linked) {
  if (linked) {
    return `This page has no crash at ${linked}.`;
  }
  return words.length ? `No crash has \u201c${search.value.trim()}\u201d.` : "No crash was found.";
}

function draw() {
  const address = new URLSearchParams(location.hash.slice(1));
  const linked = address.get("crash");
  words = search.value.toLowerCase().split(/\s+/).filter(Boolean);
  const tests = linked ? [(crash) => crash.place === linked] : words.map(matcherFor);
  const shown = crashes.filter((crash) => tests.every((test) => test(crash)));
  const groups = new Map();
  for (const crash of shown) {
    groups.set(crash.group, groups.get(crash.group) || []).get(crash.group).push(crash);
  }

  const part = tests.length ? `${shown.length.toLocaleString("en")} of ` : "";
  const total = counted(crashes.length, "crash", "crashes");
  document.getElementById("title").textContent =
    `${part}${total} in ${counted(groups.size, "group", "groups")}`;
  main.replaceChildren(
    ...(shown.length ? [] : [element("p", "empty", emptyText(linked))]),
    ...(linked ? [element("p", "", link("#", "Show all crashes"))] : [])
  );

  const list = element("div", "");
  const sorted = [...groups.values()].sort((a, b) => b.length - a.length);
  const linkedThread = Number(address.get("thread")) || 0;
  appendInPages(list, sorted, (members, index) => drawGroup(members, index, linkedThread));
  main.append(list);
  drawFailures();
  filterNotes();
}

search.addEventListener("input", () => {
  if (location.hash) {
    history.pushState(null, "", "#");
  }
  draw();
});
window.addEventListener("hashchange", () => {
  search.value = "";
  draw();
});
readRecords();
draw();
