/** The Async Inspector's side in the extension host: it carries clicks to GDB, and trees back. */
import { randomUUID } from "node:crypto";
import * as path from "node:path";
import * as vscode from "vscode";
import { Debuggee } from "./debuggee";
import { FromPanel, messageOf, Status, ToPanel, TREE_WORDS } from "./protocol";

const LOG_LINES = 500;

export class Inspector implements vscode.WebviewPanelSerializer {
  static readonly VIEW_TYPE = "symtrail.inspector";

  private panel?: vscode.WebviewPanel;
  private status?: Status;
  private error?: string;
  private wantsLocals = false;
  private queue = Promise.resolve();
  private isRefreshQueued = false;

  constructor(
    private readonly assets: vscode.Uri,
    private readonly debuggee: Debuggee,
  ) {
    debuggee.onDidChange(() => {
      this.onChange();
    });
  }

  async open(): Promise<void> {
    if (this.panel) {
      this.panel.reveal();
      return;
    }
    await this.deserializeWebviewPanel(
      vscode.window.createWebviewPanel(
        Inspector.VIEW_TYPE,
        "Async Inspector",
        // package.json locks its group, or the source of each stop would open on top of it.
        { viewColumn: vscode.ViewColumn.Beside, preserveFocus: true },
        { retainContextWhenHidden: true, enableFindWidget: true },
      ),
    );
  }

  /** Makes the async function around a line the root, and traces. It starts a session if need be. */
  async traceFunction(file: string, line: number): Promise<void> {
    const place = `${file}:${line}`;
    await this.open();
    this.error = undefined;
    if (this.debuggee.phase === "idle") {
      const word = `"${place.replace(/["\\]/g, "\\$&")}"`;
      await this.attempt(() => this.debuggee.start(`async trace --root ${word}`));
    } else {
      this.command("trace", "--root", place);
    }
  }

  async deserializeWebviewPanel(panel: vscode.WebviewPanel): Promise<void> {
    const { webview } = panel;
    this.panel = panel;
    panel.onDidDispose(() => (this.panel = undefined));
    webview.options = { enableScripts: true, localResourceRoots: [this.assets] };
    webview.onDidReceiveMessage((message: FromPanel) => {
      this.onMessage(message);
    });

    const values: Record<string, string> = {
      assets: webview.asWebviewUri(this.assets).toString(),
      source: webview.cspSource,
      nonce: randomUUID(),
    };
    const page = await vscode.workspace.fs.readFile(vscode.Uri.joinPath(this.assets, "panel.html"));
    webview.html = new TextDecoder()
      .decode(page)
      .replace(/\{\{(\w+)\}\}/g, (_, name: string) => values[name] ?? "");
  }

  private post(message: ToPanel): void {
    void this.panel?.webview.postMessage(message);
  }

  private postState(): void {
    const { phase, configuration } = this.debuggee;
    const { status, error } = this;
    this.post({ state: { phase, canRun: configuration.core === undefined, status, error } });
  }

  private async attempt(work: () => Promise<unknown>): Promise<void> {
    try {
      await work();
    } catch (error) {
      this.error = messageOf(error);
    }
    this.postState();
  }

  /** Commands run in the order of the clicks: Continue must not overtake Trace. */
  private enqueue(work: () => Promise<unknown>): void {
    this.queue = this.queue.then(() => this.attempt(work));
  }

  private onChange(): void {
    const { phase, lastTree } = this.debuggee;
    if (phase === "starting") {
      this.status = this.error = undefined;
      this.post({ snapshot: null });
      this.post({ log: "" });
    } else if (phase === "idle" && lastTree) {
      this.post({ snapshot: JSON.parse(lastTree) as object });
    } else if (phase === "stopped" && this.panel && !this.isRefreshQueued) {
      this.isRefreshQueued = true;
      this.enqueue(() => this.refresh());
    }
    this.postState();
  }

  /** Each request to a running program would pause it, so each waits for a stop. */
  private async refresh(): Promise<void> {
    const isStopped = () => this.debuggee.phase === "stopped";
    this.isRefreshQueued = false;
    if (isStopped()) {
      await this.fetchStatus();
    }
    if (isStopped()) {
      const tree = await this.debuggee.run(
        ...TREE_WORDS,
        ...(this.wantsLocals ? ["--locals"] : []),
      );
      this.post({ snapshot: JSON.parse(tree) as object });
    }
    if (isStopped() && this.status?.tracing) {
      this.post({ log: await this.debuggee.run("log", `--last=${LOG_LINES}`) });
    }
  }

  private async fetchStatus(): Promise<void> {
    this.status = JSON.parse(await this.debuggee.run("status", "--format", "json")) as Status;
  }

  private async change(...words: string[]): Promise<void> {
    await this.debuggee.run(...words);
    await this.fetchStatus();
  }

  private command(...words: string[]): void {
    this.enqueue(() => this.change(...words));
  }

  /** The other crates come from the status, as the page may not yet show the last tick. */
  private async tick(name: string, isOn: boolean): Promise<void> {
    const listed = this.status?.crates.filter((it) => (it.name === name ? isOn : it.listed)) ?? [];
    await this.change("whitelist", "--clear", ...listed.map((it) => `--crate=${it.name}`));
  }

  private onMessage(message: FromPanel): void {
    this.error = undefined;
    switch (message.action) {
      case "ready":
      case "locals":
        this.wantsLocals = message.action === "locals" && message.isOn;
        this.onChange();
        break;
      case "start":
      case "stop":
        void this.attempt(() => this.debuggee[message.action as "start" | "stop"]());
        break;
      case "continue":
      case "pause":
        this.enqueue(() => this.debuggee.control(message.action as "continue" | "pause"));
        break;
      case "generate":
        this.command("whitelist", "--generate");
        break;
      case "crate":
        this.enqueue(() => this.tick(message.name, message.isOn));
        break;
      case "root":
        this.command("root", ...(message.name ? [message.name] : ["--infer"]));
        break;
      case "trace":
      case "untrace":
        this.command(message.action);
        break;
      case "source":
        void this.attempt(() => this.openSource(message.file, message.line));
        break;
    }
  }

  private async openSource(file: string, line: number): Promise<void> {
    const uri = vscode.Uri.file(path.resolve(this.debuggee.configuration.cwd ?? ".", file));
    const document = await vscode.workspace.openTextDocument(uri).then(undefined, () => {
      throw new Error(`${file} is not on this machine.`);
    });
    const place = new vscode.Position(Math.max(line - 1, 0), 0);
    const group = vscode.window.tabGroups.all.find(
      (it) => it.viewColumn !== this.panel?.viewColumn,
    );
    await vscode.window.showTextDocument(document, {
      viewColumn: group?.viewColumn ?? vscode.ViewColumn.Beside,
      selection: new vscode.Range(place, place),
    });
  }
}
