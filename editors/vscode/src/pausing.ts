/** Commands to GDB, and stopping a running target for the user or for the time of one request. */
import { setTimeout as sleep } from "node:timers/promises";
import { DebugProtocol } from "@vscode/debugprotocol";
import { GDBDebugSession } from "cdt-gdb-adapter/dist/desktop/GDBDebugSession";
import { ASYNC_REQUEST, messageOf } from "./protocol";

const INTERRUPT_MS = 20;
const MAY_RESUME = /^-(exec-(?!interrupt)|interpreter-exec)/;

/** One word of a GDB/MI command. */
export function miWord(text: string): string {
  return `"${text.replace(/["\\]/g, "\\$&").replace(/\n/g, "\\n").replace(/\r/g, "\\r")}"`;
}

export class PausingSession extends GDBDebugSession {
  /** A machine's stub ignores an interrupt that comes while it stands at a hidden breakpoint. */
  protected losesInterrupts = false;
  /** The commands that may resume the target, until GDB has answered them. */
  private readonly resumers = new Set<Promise<unknown>>();

  protected async mi<Result>(command: string, ...words: string[]): Promise<Result> {
    return this.gdb.sendCommand<Result>([command, ...words.map(miWord)].join(" "));
  }

  /** What the GDB script's command `-symtrail-NAME` gives. Flags of GDB/MI may follow the name. */
  protected async script(name: string, ...words: string[]): Promise<string> {
    return (await this.mi<{ output?: string }>(`-symtrail-${name}`, ...words)).output ?? "";
  }

  protected answer(response: DebugProtocol.Response, work: Promise<unknown>): void {
    work.then(
      (body) => {
        this.sendResponse({ ...response, body });
      },
      (error: unknown) => {
        // Braces in a format are placeholders, and Rust's names are full of them.
        const variables = { _text: messageOf(error) };
        const showUser = ![ASYNC_REQUEST, "stackTrace"].includes(response.command); // shown in place
        const body = { error: { id: 1, format: "{_text}", variables, showUser } };
        this.sendResponse({ ...response, success: false, message: variables._text, body });
      },
    );
  }

  /** Call it once GDB has been started. */
  protected watchTarget(): void {
    const send = this.gdb.sendCommand.bind(this.gdb);
    this.gdb.sendCommand = <Result>(command: string) => {
      const answer = send<Result>(command);
      if (MAY_RESUME.test(command)) {
        const done: Promise<unknown> = answer
          .catch(() => undefined)
          .then(() => this.resumers.delete(done));
        this.resumers.add(done);
      }
      return answer;
    };

    // The client may act on `^running` before we have read the `*running` that follows it.
    this.gdb.on("resultAsync", (kind) => (this.isRunning ||= kind === "running"));
    this.gdb.on("notifyAsync", (kind) => {
      if (kind === "thread-group-exited") {
        this.expectNoStop();
      }
    });
    this.gdb.on("exit", () => {
      this.expectNoStop();
    });
  }

  private expectNoStop(): void {
    this.isRunning = this.waitPausedNeeded = false;
    this.waitPausedDone();
  }

  private async interrupt(): Promise<void> {
    const pause = this.waitPaused;
    do {
      await this.gdb.sendCommand("-exec-interrupt").catch(() => undefined);
      await sleep(INTERRUPT_MS);
    } while (this.losesInterrupts && pause === this.waitPaused);
  }

  /** The last `continueIfNeeded` undoes it, unless the target has stopped for another reason. */
  protected override async pauseIfNeeded(): Promise<void> {
    while (this.resumers.size > 0) {
      await Promise.all(this.resumers);
    }
    if (this.pauseCount++ === 0) {
      this.waitPausedNeeded = false;
    }
    if (this.isRunning && !this.waitPaused) {
      this.waitPausedNeeded = true;
      this.waitPausedPromise = new Promise((resolve) => (this.waitPaused = resolve));
      void this.interrupt();
    }
    await this.waitPausedPromise;
  }

  protected async whileStopped<Result>(work: () => Promise<Result>): Promise<Result> {
    await this.pauseIfNeeded();
    try {
      return await work();
    } finally {
      await this.continueIfNeeded();
    }
  }

  /** Another request may have stopped the target for a moment. That stop then lasts. */
  protected async pauseForGood(): Promise<boolean> {
    await this.pauseIfNeeded();
    const wasRunning = this.waitPausedNeeded;
    this.waitPausedNeeded = false;
    await this.continueIfNeeded();
    return wasRunning;
  }

  protected override async pauseRequest(response: DebugProtocol.Response): Promise<void> {
    this.sendResponse(response); // the protocol wants this before the stop
    if (await this.pauseForGood()) {
      this.sendStoppedEvent("pause", await this.gdb.queryCurrentThreadId().catch(() => 1), true);
    }
  }
}
