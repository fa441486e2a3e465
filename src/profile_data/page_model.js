// The profile that page.c has put in the page, and the sums over a selection of it.
/* exported loadProfile, weighStacks, buildTree, invertTree, childrenOf, sumFunctions, sumLines */
/* exported sumOverTime */
"use strict";

function loadProfile(data) {
  const functions = new Map();
  const functionOf = (name, module, kind, inlined, file) => {
    const key = [name, module, kind, file].join("\t");
    if (!functions.has(key)) {
      functions.set(key, { id: functions.size, name, module, kind, file });
    }
    return { fn: functions.get(key), inlined };
  };
  const pseudo = (name, kind) => functionOf(name, "", kind, false, "");

  const frames = data.frames.map(([name, module, file, line, kind, inlined, hasNamesake]) => {
    const [path, binary] = [data.strings[file], data.strings[module]];
    const frame = functionOf(data.strings[name], binary, kind, inlined, hasNamesake ? path : "");
    return { ...frame, file: path, line };
  });
  const threads = data.threads.map((thread) => {
    const label = (thread.name || "[unknown]") + (thread.tid ? `/${thread.tid}` : "");
    const split = data.splitsThreads && thread.tid;
    const names = split ? [thread.process || thread.name, label] : [thread.name];
    return { label, roots: names.filter(Boolean).map((name) => pseudo(name, "command")) };
  });

  const profile = {
    ...data,
    threads,
    all: pseudo("all", "command"),
    unknown: pseudo("[unknown]", "library"),
    states: data.stateNames.map((name, state) => (state ? pseudo(`[${name}]`, name) : null)),
    locations: data.locations.map((indexes) => indexes.map((index) => frames[index])),
    stacks: readStacks(data.stacks),
  };
  for (const [location, level, text] of data.lines) {
    const chain = profile.locations[location];
    chain[chain.length - 1 - level].source = text;
  }
  profile.functions = Array.from(functions.values());
  profile.hasTimes = profile.stacks.some((stack) => stack.samples.length > 0);
  for (const stack of profile.stacks) {
    for (const sample of stack.samples) {
      profile.durationUs = Math.max(profile.durationUs, sample.time + lengthOf(profile, sample));
    }
  }
  return profile;
}

function readStacks(numbers) {
  const stacks = [];
  for (let at = 0; at < numbers.length; ) {
    const [call, thread, state, count, length] = numbers.slice(at, (at += 5));
    const samples = [];
    for (let i = 0, time = 0; i < length; i++, at += 2) {
      time += numbers[at];
      samples.push({ time, count: numbers[at + 1] });
    }
    stacks.push({ call, thread, state, count, samples });
  }
  return stacks;
}

// Call 0 is the empty stack, and the data has two numbers for each of the others.
const framesOf = (profile, call) => profile.locations[profile.calls[2 * call - 2]];
const callerOf = (profile, call) => call - profile.calls[2 * call - 1];
const lengthOf = (profile, sample) => Math.max(sample.count * profile.periodUs, 1);

// A long wait counts by the part of it that lies in the range.
function countWithin(profile, sample, from, to) {
  const length = lengthOf(profile, sample);
  const overlap = Math.min(sample.time + length, to) - Math.max(sample.time, from);
  return (sample.count * Math.max(overlap, 0)) / length;
}

// The stacks of the selection, each with its weight.
function weighStacks(profile, { threads, range }) {
  const weighed = [];
  for (const stack of profile.stacks) {
    const add = (sum, sample) => sum + countWithin(profile, sample, range[0], range[1]);
    const weight = range ? stack.samples.reduce(add, 0) : stack.count;
    if (weight > 0 && (!threads || threads.has(stack.thread))) {
      weighed.push({ stack, weight });
    }
  }
  return weighed;
}

// For each state, the count in each of `width` equal parts of the duration.
function sumOverTime(profile, threads, width) {
  const sums = profile.stateNames.map(() => new Float64Array(width));
  const step = profile.durationUs / width;
  for (const stack of profile.stacks.filter((each) => !threads || threads.has(each.thread))) {
    for (const sample of stack.samples) {
      const end = Math.min((sample.time + lengthOf(profile, sample)) / step, width);
      for (let part = Math.floor(sample.time / step); part < end; part++) {
        sums[stack.state][part] += countWithin(profile, sample, part * step, (part + 1) * step);
      }
    }
  }
  return sums;
}

const isShown = ({ fn, inlined }, switches) =>
  (switches.inlines || !inlined) &&
  (switches.libraries || (fn.kind !== "library" && fn.kind !== "kernel"));

function newNode(frame, parent) {
  return { fn: frame.fn, inlined: frame.inlined, parent, total: 0, self: 0, children: new Map() };
}

function descend(node, frame) {
  let child = node.children.get(frame.fn.id);
  if (!child) {
    node.children.set(frame.fn.id, (child = newNode(frame, node)));
  }
  child.inlined = child.inlined && frame.inlined;
  return child;
}

// The tree of callees. A hidden frame's count goes to its caller. `nodes` has parents first.
function buildTree(profile, weighed, switches) {
  const root = newNode(profile.all, null);
  const placed = new Map(); // by call: the node that it got last, and under which base

  for (const { stack, weight } of weighed) {
    const base = profile.threads[stack.thread].roots.reduce(descend, root);
    const path = [];
    let call = stack.call;
    for (; call && !(placed.has(call) && placed.get(call).base === base); ) {
      path.push(call);
      call = callerOf(profile, call);
    }

    let node = call ? placed.get(call).node : base;
    for (call of path.reverse()) {
      const shown = framesOf(profile, call).filter((frame) => isShown(frame, switches));
      node = shown.reduce(descend, node);
      placed.set(call, { base, node });
    }
    node = stack.call ? node : descend(node, profile.unknown);
    node = stack.state ? descend(node, profile.states[stack.state]) : node;
    node.self += weight;
  }

  const nodes = [root];
  for (const node of nodes) {
    node.children.forEach((child) => nodes.push(child));
  }
  for (const node of nodes.slice().reverse()) {
    node.total += node.self;
    if (node.parent) {
      node.parent.total += node.total;
    }
  }
  return { root, nodes };
}

// The tree of callers. It can be far larger than the other, so a node grows when it is drawn.
function invertTree(tree) {
  const root = newNode(tree.root, null);
  root.total = tree.root.total;
  root.pending = tree.nodes.filter((node) => node.self).map((node) => [node, node.self]);
  return root;
}

function childrenOf(node) {
  for (const [source, weight] of node.pending || []) {
    if (source.parent) {
      const child = descend(node, source);
      child.total += weight;
      child.pending = child.pending || [];
      child.pending.push([source.parent, weight]);
    }
  }
  node.pending = null;
  return node.children;
}

const isState = (fn) => ["runnable", "blocked", "suspended"].includes(fn.kind);

// A wait counts as its innermost function's own time. A recursion counts once in the total.
function sumFunctions(tree) {
  const rows = new Map();
  const work = [[tree.root, true]];
  while (work.length > 0) {
    const [node, isEntry] = work.pop();
    const row = rows.get(node.fn) || { fn: node.fn, self: 0, total: 0, depth: 0 };
    rows.set(node.fn, row);
    row.depth += isEntry ? 1 : -1;
    if (isEntry) {
      row.total += row.depth === 1 ? node.total : 0;
      (isState(node.fn) ? rows.get(node.parent.fn) : row).self += node.self;
      work.push([node, false]);
      node.children.forEach((child) => work.push([child, true]));
    }
  }
  const isListed = (row) => !isState(row.fn) && (row.fn.kind !== "command" || row.self > 0);
  return Array.from(rows.values()).filter(isListed);
}

// Each count goes to the line of the innermost frame that is shown.
function sumLines(profile, weighed, switches) {
  const rows = new Map();
  for (const { stack, weight } of weighed) {
    let frame = null;
    for (let call = stack.call; call && !frame; call = callerOf(profile, call)) {
      frame = framesOf(profile, call).filter((each) => isShown(each, switches)).pop();
    }
    if (frame && frame.file && frame.line) {
      const place = `${frame.file}:${frame.line}`;
      const key = `${place}\t${frame.fn.id}`;
      const row = rows.get(key) || { fn: frame.fn, place, source: "", self: 0 };
      rows.set(key, row);
      row.source = frame.source || row.source;
      row.self += weight;
    }
  }
  return Array.from(rows.values());
}
