/** Stopping a running target, for the user or for the time of one request. */
import { setTimeout as sleep } from "node:timers/promises";
import { DebugProtocol } from "@vscode/debugprotocol";
import { GDBDebugSession } from "cdt-gdb-adapter/dist/desktop/GDBDebugSession";

const INTERRUPT_MS = 20;
const MAY_RESUME = /^-(exec-(?!interrupt)|interpreter-exec)/;

export class PausingSession extends GDBDebugSession {
  /** A machine's stub ignores an interrupt that comes while it stands at a hidden breakpoint. */
  protected losesInterrupts = false;
  /** The commands that may resume the target, until GDB has answered them. */
  private readonly resumers = new Set<Promise<unknown>>();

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
