// Draws one snapshot, for the HTML report and for the editor's panel. The snapshot is JSON with
// labels (tools/async/output/json.c). Folded nodes and the filter last from one call to the next.
/* exported symtrailAsyncView */
"use strict";

const symtrailAsyncView = (function () {
  const OPEN_DEPTH = 40; // deeper nodes start folded
  const PAGE = 200; // siblings that are drawn at a time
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

  function matches(root, words) {
    const pending = [root];
    while (pending.length > 0) {
      const node = pending.pop();
      const fields = [node.name, node.state, node.file, node.place, node.note, node.figures];
      if (fields.join(" ").toLowerCase().includes(words)) {
        return true;
      }
      node.children.forEach((child) => pending.push(child));
    }
    return false;
  }

  function drawLocation(view, row, node) {
    if (!node.file) {
      return;
    }
    const text = node.location || `${node.file}:${node.line}`;
    const open = view.options.openSource;
    const element = open
      ? button(row, "location", text, () => open(node.file, node.line || 1))
      : add(row, "span", "location", text);
    element.title = node.file;
  }

  function drawDetails(item, node) {
    const example = node.example ? " (in the first of them)" : "";
    if (node.blocking) {
      add(item, "div", "detail warning", `⚠ ${node.blocking}`);
    }
    if (node.note) {
      add(item, "div", "detail warning", node.note + example);
    }
    for (const local of node.locals || []) {
      add(item, "div", "detail local", `${local.name}: ${local.type} = ${local.value}${example}`);
    }
  }

  function drawRow(view, row, node) {
    if (node.count > 1) {
      add(row, "span", "count", `${node.count.toLocaleString("en")} ×`);
    }
    const open = node.file && view.options.openSource;
    const label = open
      ? button(row, "label", undefined, () => open(node.file, node.line || 1))
      : add(row, "span", "label");
    label.title = node.type || node.name || "";
    add(label, "span", "kind", node.kind);
    add(label, "span", "name", node.name || "??");
    if (node.kind === "async") {
      add(row, "span", `state ${node.state}`, node.state);
    }
    drawLocation(view, row, node);
    if (node.figures) {
      add(row, "span", "figures", node.figures);
    }
    if (node.place) {
      add(row, "span", "place", node.place);
    }
  }

  function drawNode(view, list, node, key, depth) {
    const classes = ["node", node.kind, node.edge || "root", node.library ? "library" : ""];
    const item = add(list, "li", classes.join(" "));
    const row = add(item, "div", "row");
    if (node.edge) {
      add(row, "span", "edge", node.edge);
    }
    drawRow(view, row, node);
    drawDetails(item, node);
    if (node.children.length === 0) {
      return;
    }

    const children = add(item, "ul", "children");
    const isFolded = () => view.folded.get(key) || (!view.folded.has(key) && depth >= OPEN_DEPTH);
    const show = (fold, below) => {
      fold.textContent = isFolded() ? "▸" : "▾";
      fold.setAttribute("aria-expanded", String(!isFolded()));
      children.replaceChildren();
      if (!isFolded()) {
        drawList(view, children, node.children, key, below, 0);
      }
    };
    const fold = button(row, "fold", "", () => {
      view.folded.set(key, !isFolded());
      show(fold, depth >= OPEN_DEPTH ? 0 : depth + 1);
    });
    fold.setAttribute("aria-label", `Children of ${node.name}`);
    row.prepend(fold);
    show(fold, depth + 1);
  }

  function drawList(view, list, nodes, parentKey, depth, start) {
    nodes.slice(start, start + PAGE).forEach((node) => {
      const key = `${parentKey}/${node.name}@${node.cid || node.address || node.place || ""}`;
      drawNode(view, list, node, key, depth);
    });
    const left = nodes.length - start - PAGE;
    if (left > 0) {
      const item = add(list, "li", "more");
      button(item, "", `${left.toLocaleString("en")} more`, () => {
        item.remove();
        drawList(view, list, nodes, parentKey, depth, start + PAGE);
      });
    }
  }

  function drawRoots(view) {
    const words = view.filter.value.trim().toLowerCase();
    const roots = view.snapshot.roots.filter((root) => !words || matches(root, words));
    view.roots.replaceChildren();
    drawList(view, view.roots, roots, "", 0, 0);
    if (roots.length === 0) {
      add(view.roots, "li", "empty", words ? "No tree matches." : "Nothing to show.");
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
    const view = { folded: new Map(), heading: add(header, "h1", "") };
    drawLegend(header);
    view.filter = add(header, "input", "");
    view.filter.type = "search";
    view.filter.placeholder = "Filter: name, state, file";
    view.filter.setAttribute("aria-label", "Filter");
    view.filter.addEventListener("input", () => drawRoots(view));
    view.findings = add(container, "div", "findings");
    view.roots = add(container, "ul", "roots");
    return view;
  }

  return function (container, snapshot, options) {
    if (!views.has(container) || !container.contains(views.get(container).roots)) {
      views.set(container, createView(container));
    }
    const view = Object.assign(views.get(container), { snapshot, options: options || {} });
    view.heading.textContent = snapshot.heading || snapshot.target || "";
    view.findings.replaceChildren();
    (snapshot.findings || []).forEach((finding) => add(view.findings, "p", "", finding));
    drawRoots(view);
  };
})();
