/** A terminal for the console of the machine that a session has started. */
import * as vscode from "vscode";
import { CONSOLE_EVENT, CONSOLE_REQUEST, ConsoleText } from "./protocol";

class MachineConsole implements vscode.Pseudoterminal {
  private readonly written = new vscode.EventEmitter<string>();
  readonly onDidWrite = this.written.event;
  /** What has come before the terminal is open. */
  private early?: string = "";

  constructor(readonly session: vscode.DebugSession) {}

  open(): void {
    this.written.fire(this.early ?? "");
    this.early = undefined;
  }

  close(): void {
    this.written.dispose();
  }

  write(text: string): void {
    const lines = text.replaceAll("\n", "\r\n");
    if (this.early === undefined) {
      this.written.fire(lines);
    } else {
      this.early += lines;
    }
  }

  handleInput(text: string): void {
    this.session.customRequest(CONSOLE_REQUEST, { text }).then(undefined, () => undefined);
  }
}

/** It opens at the first output, and stays until another session has some. */
export function showConsoles(): vscode.Disposable {
  let pty: MachineConsole | undefined;
  let terminal: vscode.Terminal | undefined;
  return vscode.debug.onDidReceiveDebugSessionCustomEvent(({ session, event, body }) => {
    if (event !== CONSOLE_EVENT) {
      return;
    }
    if (pty?.session.id !== session.id) {
      terminal?.dispose();
      pty = new MachineConsole(session);
      terminal = vscode.window.createTerminal({ name: session.name, pty });
      terminal.show(true);
    }
    pty.write((body as ConsoleText).text);
  });
}
