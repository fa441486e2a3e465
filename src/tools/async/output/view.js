// Draws one snapshot, for the HTML report and for the editor's panel. The snapshot is JSON with
// labels (tools/async/output/json.c). What is collapsed, unfolded or filtered lasts from one call
// to the next.
/* exported symtrailAsyncView */
"use strict";

const symtrailAsyncView = (function () {
  const OPEN_DEPTH = 40; // deeper nodes start collapsed
  const PAGE = 200; // siblings that are drawn at a time
  const EXAMPLE = " (in the first of them)";
  const views = new WeakMap();

  function add(parent, tag, className, text) {
    const element = parent.appendChild(document.createElement(tag));
    element.className = className;
    if (text !== undefined) {
      element.textContent = text;
    }
    return element;
  }

  function button(parent, className, text, action) {
    const element = add(parent, "button", className, text);
    element.type = "button";
    element.addEventListener("click", action);
    return element;
  }

  // Adds text, with each place where the filter matches it marked.
  function addText(view, parent, tag, className, text) {
    const element = add(parent, tag, className);
    const lower = text.toLowerCase();
    let done = 0;
    while (view.words && lower.length === text.length) {
      const at = lower.indexOf(view.words, done);
      if (at < 0) {
        break;
      }
      element.append(text.slice(done, at));
      done = at + view.words.length;
      add(element, "mark", "", text.slice(at, done));
    }
    element.append(text.slice(done));
    return element;
  }

  function matches(node, words) {
    const { name, state, location, where, connection, note, waits, figures } = node;
    const fields = [name, state, location, where, connection, note, waits, figures];
    return fields.some((field) => field && field.toLowerCase().includes(words));
  }

  // The nodes that match the filter, and all those above them.
  function findMatches(view) {
    const nodes = view.snapshot.roots.map((node) => ({ node }));
    view.matched = new Set();
    view.leading = new Set();
    for (let i = 0; view.words && i < nodes.length; i++) {
      const entry = nodes[i];
      entry.node.children.forEach((node) => nodes.push({ node, above: entry }));
      if (matches(entry.node, view.words)) {
        view.matched.add(entry.node);
        for (let at = entry; at && !view.leading.has(at.node); at = at.above) {
          view.leading.add(at.node);
        }
      }
    }
  }

  function lookOf(view, node) {
    const isOnlyWait = node.look === "wait" && node.waits.toLowerCase().includes(view.words);
    const isForced = view.unfold.checked || (view.matched.has(node) && !isOnlyWait);
    return isForced ? "full" : node.look || "full";
  }

  // What is drawn below a node: its children, and in place of a folded one, its own.
  function shownBelow(view, parent) {
    const shown = [];
    const pending = parent.children.map((node) => ({ node, count: node.count || 1 })).reverse();
    while (pending.length > 0) {
      const item = pending.pop();
      const look = lookOf(view, item.node);
      if (look !== "folded") {
        shown.push(item);
      }
      if (look === "folded" || look === "wait") {
        for (const node of item.node.children.slice().reverse()) {
          pending.push({ node, count: item.count * (node.count || 1) });
        }
      }
    }
    return shown;
  }

  function drawLocation(view, row, node) {
    if (!node.file) {
      return;
    }
    const text = node.location || `${node.file}:${node.line}`;
    const open = view.options.openSource;
    const element = open
      ? button(row, "location", undefined, () => open(node.file, node.line || 1))
      : add(row, "span", "location");
    addText(view, element, "span", "", text);
    element.title = node.file;
  }

  function drawWaits(view, parent, className, node) {
    addText(view, parent, "div", className, node.waits + (node.waits_example ? EXAMPLE : ""));
  }

  function drawDetails(view, item, node) {
    const example = node.example ? EXAMPLE : "";
    if (node.waits) {
      drawWaits(view, item, "detail waits", node);
    }
    if (node.blocking) {
      add(item, "div", "detail warning", `⚠ ${node.blocking}`);
    }
    if (node.note) {
      addText(view, item, "div", "detail warning", node.note + example);
    }
    for (const local of (lookOf(view, node) === "full" && node.locals) || []) {
      add(item, "div", "detail local", `${local.name}: ${local.type} = ${local.value}${example}`);
    }
  }

  function drawRow(view, row, node) {
    const isFull = lookOf(view, node) === "full";
    const open = node.file && view.options.openSource;
    const label = open
      ? button(row, "label", undefined, () => open(node.file, node.line || 1))
      : add(row, "span", "label");
    label.title = node.type || node.name || "";
    add(label, "span", "kind", node.kind);
    addText(view, label, "span", "name", (!isFull && node.title) || node.name || "??");
    if (isFull || !["pending", "suspended"].includes(node.state)) {
      if (node.kind === "async") {
        addText(view, row, "span", `state ${node.state}`, node.state);
      }
      drawLocation(view, row, node);
    }
    if (node.figures) {
      addText(view, row, "span", "figures", node.figures);
    }
    const others = node.connection && node.waits_example && "and others";
    const where = [node.where, node.connection, others].filter(Boolean).join(", ");
    if (where) {
      addText(view, row, "span", "place", where);
    }
  }

  function drawNode(view, list, { node, count }, key, depth) {
    const classes = ["node", node.kind, node.edge || "root", node.library ? "library" : ""];
    const item = add(list, "li", classes.join(" "));
    const row = add(item, "div", "row");
    const isOnlyWait = lookOf(view, node) === "wait";
    if (node.edge && !isOnlyWait) {
      add(row, "span", "edge", node.edge);
    }
    if (count > 1) {
      add(row, "span", "count", `${count.toLocaleString("en")} ×`);
    }
    if (isOnlyWait) {
      drawWaits(view, row, "waits", node);
      row.title = node.name;
      return;
    }
    drawRow(view, row, node);
    drawDetails(view, item, node);
    drawChildren(view, item, node, key, depth);
  }

  // While there is a filter, what leads to a match is open.
  function drawChildren(view, item, node, key, depth) {
    const below = shownBelow(view, node);
    if (below.length === 0) {
      return;
    }
    const children = add(item, "ul", "children");
    const collapsed = view.words ? view.collapsedMatches : view.collapsed;
    const isCollapsed = () =>
      collapsed.has(key) ? collapsed.get(key) : depth >= OPEN_DEPTH && !view.leading.has(node);
    const show = (fold, nextDepth) => {
      fold.textContent = isCollapsed() ? "▸" : "▾";
      fold.setAttribute("aria-expanded", String(!isCollapsed()));
      children.replaceChildren();
      if (!isCollapsed()) {
        drawList(view, children, below, key, nextDepth, 0);
      }
    };
    const fold = button(item.firstChild, "fold", "", () => {
      collapsed.set(key, !isCollapsed());
      show(fold, depth >= OPEN_DEPTH ? 0 : depth + 1);
    });
    fold.setAttribute("aria-label", `Children of ${node.name}`);
    item.firstChild.prepend(fold);
    show(fold, depth + 1);
  }

  function drawList(view, list, items, parentKey, depth, start) {
    items.slice(start, start + PAGE).forEach((item) => {
      const { name, cid, address, place } = item.node;
      drawNode(view, list, item, `${parentKey}/${name}@${cid || address || place || ""}`, depth);
    });
    const left = items.length - start - PAGE;
    if (left > 0) {
      const item = add(list, "li", "more");
      button(item, "", `${left.toLocaleString("en")} more`, () => {
        item.remove();
        drawList(view, list, items, parentKey, depth, start + PAGE);
      });
    }
  }

  function drawRoots(view) {
    view.words = view.filter.value.trim().toLowerCase();
    view.collapsedMatches = new Map();
    findMatches(view);
    const roots = view.snapshot.roots.filter((root) => !view.words || view.leading.has(root));
    const items = roots.map((node) => ({ node, count: node.count || 1 }));
    view.roots.replaceChildren();
    drawList(view, view.roots, items, "", 0, 0);
    if (roots.length === 0) {
      add(view.roots, "li", "empty", view.words ? "No task matches." : "Nothing to show.");
    }
  }

  function drawLegend(parent) {
    const legend = add(parent, "div", "legend");
    for (const kind of ["async", "sync"]) {
      add(add(add(legend, "span", kind), "span", "label"), "span", "kind", kind);
    }
    add(legend, "span", "sample await", "await");
    add(legend, "span", "sample call", "call");
  }

  function createView(container) {
    container.classList.add("async-view");
    const header = add(container, "header", "");
    const view = { collapsed: new Map(), heading: add(header, "h1", "") };
    drawLegend(header);
    view.filter = add(header, "input", "");
    view.filter.type = "search";
    view.filter.placeholder = "Filter: name, file, wait";
    view.filter.setAttribute("aria-label", "Filter");
    view.filter.addEventListener("input", () => drawRoots(view));
    const toggle = add(header, "label", "unfold");
    view.unfold = add(toggle, "input", "");
    view.unfold.type = "checkbox";
    view.unfold.addEventListener("change", () => drawRoots(view));
    toggle.append(" Library futures");
    view.census = add(container, "div", "census");
    view.findings = add(container, "div", "findings");
    view.summary = add(container, "details", "summary");
    view.summary.open = true;
    add(view.summary, "summary", "", "Summary by function");
    view.table = add(view.summary, "pre", "");
    view.roots = add(container, "ul", "roots");
    return view;
  }

  return function (container, snapshot, options) {
    if (!views.has(container) || !container.contains(views.get(container).roots)) {
      views.set(container, createView(container));
    }
    const view = Object.assign(views.get(container), { snapshot, options: options || {} });
    view.heading.textContent = snapshot.heading || snapshot.target || "";
    view.census.replaceChildren();
    (snapshot.census || []).forEach((line) => add(view.census, "div", "", line));
    view.findings.replaceChildren();
    (snapshot.findings || []).forEach((finding) => add(view.findings, "p", "", finding));
    view.summary.hidden = !snapshot.summary_table;
    view.table.textContent = (snapshot.summary_table || "").replace(/^\n/, "");
    drawRoots(view);
  };
})();
