/** The Async Inspector's page. The tree itself is drawn by src/tools/async/output/view.js. */
import type { Button, Crate, FromPanel, PanelState, Status, ToPanel } from "../protocol";

declare function acquireVsCodeApi(): { postMessage(message: FromPanel): void };
declare function symtrailAsyncView(
  container: HTMLElement,
  snapshot: object,
  options: { openSource(file: string, line: number): void },
): void;

const PHASES = {
  idle: "Not running",
  starting: "Starting",
  running: "Running",
  stopped: "Stopped",
};

const host = acquireVsCodeApi();

function element<Kind extends HTMLElement>(id: string, kind: new () => Kind): Kind {
  const found = document.getElementById(id);
  if (!(found instanceof kind)) {
    throw new Error(`the page has no #${id}`);
  }
  return found;
}

const tree = element("tree", HTMLElement);
const crates = element("crates", HTMLElement);
const root = element("root", HTMLSelectElement);
const locals = element("locals", HTMLInputElement);
const log = element("log", HTMLElement);
const logPane = element("log-pane", HTMLDetailsElement);
const filter = element("filter", HTMLInputElement);

function enabledButtons({ phase, canRun, status }: PanelState): Record<Button, boolean> {
  const isOpen = phase === "stopped" || phase === "running";
  return {
    start: phase === "idle",
    continue: phase === "stopped" && canRun,
    pause: phase === "running",
    stop: phase !== "idle",
    generate: isOpen,
    trace: isOpen && canRun,
    untrace: isOpen && status?.tracing === true,
  };
}

function crateRow(crate: Crate): HTMLElement {
  const row = document.createElement("label");
  const box = document.createElement("input");
  const count = document.createElement("small");
  Object.assign(box, { type: "checkbox", name: crate.name, checked: crate.listed });
  count.textContent = `${crate.poll_functions} async`;
  row.title = `${crate.poll_functions} poll functions, ${crate.sync_functions} plain ones`;
  row.append(box, crate.name, count);
  return row;
}

function boxes(): HTMLInputElement[] {
  return [...crates.querySelectorAll("input")];
}

function applyFilter(): void {
  for (const row of crates.querySelectorAll("label")) {
    row.hidden = !row.querySelector("input")?.name.includes(filter.value.trim());
  }
}

let shownStatus = "";

/** An unchanged status leaves the controls alone, which may be open or have the focus. */
function showChoices(status: Status | undefined, isForced: boolean): void {
  const text = JSON.stringify(status ?? null);
  if (text === shownStatus && !isForced) {
    return;
  }
  shownStatus = text;

  const focused = boxes().findIndex((box) => box === document.activeElement);
  crates.replaceChildren(...(status?.crates ?? []).map(crateRow));
  boxes()[focused]?.focus();
  applyFilter();

  const names = new Set([...(status?.root ? [status.root] : []), ...(status?.roots ?? [])]);
  root.replaceChildren(new Option("Inferred", ""), ...[...names].map((name) => new Option(name)));
  root.value = status?.root ?? "";
}

function showState(state: PanelState): void {
  const { phase, status, error } = state;
  const isTracing = phase !== "idle" && status?.tracing === true;
  for (const [action, isEnabled] of Object.entries(enabledButtons(state))) {
    const button = element(action, HTMLButtonElement);
    button.disabled = !isEnabled;
    button.onclick = () => {
      host.postMessage({ action: action as Button });
    };
  }
  element("trace", HTMLElement).hidden = isTracing;
  element("untrace", HTMLElement).hidden = !isTracing;
  element("phase", HTMLElement).textContent = PHASES[phase] + (isTracing ? ", tracing" : "");
  Object.assign(element("error", HTMLElement), { hidden: !error, textContent: error ?? "" });
  Object.assign(element("choices", HTMLFieldSetElement), {
    hidden: !status?.crates.length,
    disabled: phase === "idle",
  });
  tree.classList.toggle("stale", phase === "running");
  showChoices(status, error !== undefined); // a refused tick is taken back
}

function showSnapshot(snapshot: object | null): void {
  tree.hidden = !snapshot;
  element("hint", HTMLElement).hidden = !tree.hidden;
  if (snapshot) {
    symtrailAsyncView(tree, snapshot, {
      openSource(file, line) {
        host.postMessage({ action: "source", file, line });
      },
    });
  }
}

function showLogsEnd(): void {
  log.scrollTop = log.scrollHeight;
}

function showLog(lines: string): void {
  logPane.hidden = !lines;
  log.textContent = lines;
  showLogsEnd();
}

window.addEventListener("message", ({ data }: MessageEvent<ToPanel>) => {
  if ("state" in data) {
    showState(data.state);
  } else if ("log" in data) {
    showLog(data.log);
  } else {
    showSnapshot(data.snapshot);
  }
});
crates.addEventListener("change", ({ target }) => {
  const { name, checked } = target as HTMLInputElement;
  host.postMessage({ action: "crate", name, isOn: checked });
});
root.addEventListener("change", () => {
  host.postMessage({ action: "root", name: root.value });
});
locals.addEventListener("change", () => {
  host.postMessage({ action: "locals", isOn: locals.checked });
});
logPane.addEventListener("toggle", showLogsEnd);
filter.addEventListener("input", applyFilter);
host.postMessage({ action: "ready" });
