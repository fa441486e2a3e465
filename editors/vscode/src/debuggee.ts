/** The latest symtrail debug session, as the inspector sees it. */
import type { DebugProtocol } from "@vscode/debugprotocol";
import * as vscode from "vscode";
import { ASYNC_REQUEST, AsyncOutput, Configuration, LAST_TREE_EVENT, PanelState } from "./protocol";

export const DEBUG_TYPE = "symtrail";

interface Choice extends vscode.QuickPickItem {
  folder: vscode.WorkspaceFolder;
  configuration: vscode.DebugConfiguration;
}

function launchChoices(): Choice[] {
  return (vscode.workspace.workspaceFolders ?? []).flatMap((folder) =>
    vscode.workspace
      .getConfiguration("launch", folder)
      .get<vscode.DebugConfiguration[]>("configurations", [])
      .filter((configuration) => configuration.type === DEBUG_TYPE)
      .map((configuration) => ({ label: configuration.name, folder, configuration })),
  );
}

async function askForProgram(): Promise<Omit<Choice, "label" | "folder"> | undefined> {
  const files = await vscode.window.showOpenDialog({ title: "The program to debug" });
  const program = files?.[0]?.fsPath;
  return program === undefined
    ? undefined
    : { configuration: { type: DEBUG_TYPE, request: "launch", name: "Debug", program } };
}

export class Debuggee implements vscode.DebugAdapterTrackerFactory {
  phase: PanelState["phase"] = "idle";
  /** The JSON of the tree that a traced program ended with. */
  lastTree?: string;

  private session?: vscode.DebugSession;
  private threadId = 1;
  private readonly changed = new vscode.EventEmitter<void>();

  /** The phase has changed, or a command in the Debug Console may have changed anything. */
  readonly onDidChange = this.changed.event;

  get configuration(): Configuration {
    return (this.session?.configuration ?? {}) as Configuration;
  }

  createDebugAdapterTracker(session: vscode.DebugSession): vscode.DebugAdapterTracker {
    const ifLatest =
      <Value>(handle: (value: Value) => void) =>
      (value: Value) => {
        if (session === this.session) {
          handle(value);
        }
      };
    let consoleRequest: number | undefined;

    this.session = session;
    this.lastTree = undefined;
    this.enter("starting");
    return {
      onWillReceiveMessage: ({ command, seq, arguments: args }: DebugProtocol.Request) => {
        if (command === "evaluate" && (args as { context?: string }).context === "repl") {
          consoleRequest = seq;
        }
      },
      onDidSendMessage: ifLatest((message: DebugProtocol.Event | DebugProtocol.Response) => {
        if ("event" in message) {
          this.notice(message);
        } else if (message.request_seq === consoleRequest) {
          this.changed.fire();
        }
      }),
      onWillStopSession: () => {
        ifLatest(this.enter.bind(this))("idle");
      },
    };
  }

  private enter(phase: PanelState["phase"]): void {
    this.phase = phase;
    this.changed.fire();
  }

  private notice({ event, body }: { event: string; body?: unknown }): void {
    if (event === "stopped") {
      this.threadId = (body as DebugProtocol.StoppedEvent["body"]).threadId ?? this.threadId;
      this.enter("stopped");
    } else if (event === "continued" && this.phase !== "running") {
      this.enter("running");
    } else if (event === LAST_TREE_EVENT) {
      this.lastTree = (body as AsyncOutput).output;
    }
  }

  /** Starts a configuration of launch.json. With no commands it stops at main, to wait for some. */
  async start(...initCommands: string[]): Promise<void> {
    const choices = launchChoices();
    const choice: Partial<Choice> | undefined =
      choices.length > 1
        ? await vscode.window.showQuickPick(choices)
        : (choices[0] ?? (await askForProgram()));
    if (choice?.configuration) {
      const own = (choice.configuration as Configuration).initCommands ?? [];
      await vscode.debug.startDebugging(choice.folder, {
        stopAtEntry: initCommands.length === 0,
        ...choice.configuration,
        initCommands: [...own, ...initCommands],
      });
    }
  }

  async stop(): Promise<void> {
    await vscode.debug.stopDebugging(this.session);
  }

  async control(request: "continue" | "pause"): Promise<void> {
    await this.session?.customRequest(request, { threadId: this.threadId });
  }

  /** What GDB's `async WORD...` prints. */
  async run(...words: string[]): Promise<string> {
    if (!this.session) {
      throw new Error("No program is being debugged.");
    }
    return ((await this.session.customRequest(ASYNC_REQUEST, { words })) as AsyncOutput).output;
  }
}
