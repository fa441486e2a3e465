/** Steps of several GDB commands, which editors/gdb/symtrail_gdb/stepping.py chooses one by one. */
import { setTimeout as sleep } from "node:timers/promises";
import { OutputEvent } from "@vscode/debugadapter";
import { DebugProtocol } from "@vscode/debugprotocol";
import { BreakpointSession } from "./breakpoints";
import { messageOf } from "./protocol";

const RETRY_MS = 5;

export interface Stop {
  reason?: string;
  "thread-id"?: string;
}

export class SteppingSession extends BreakpointSession {
  private isStepping = false;

  private async beginStep(verb: string, args: DebugProtocol.NextArguments): Promise<void> {
    if (args.granularity !== "instruction" && !this.isRunning) {
      this.isStepping = await this.script(`step --thread ${args.threadId} --frame 0`, verb).then(
        () => true,
        () => false, // GDB then steps as it always has
      );
    }
  }

  protected override async nextRequest(
    response: DebugProtocol.NextResponse,
    args: DebugProtocol.NextArguments,
  ): Promise<void> {
    await this.beginStep("next", args);
    await super.nextRequest(response, args);
  }

  protected override async stepInRequest(
    response: DebugProtocol.StepInResponse,
    args: DebugProtocol.StepInArguments,
  ): Promise<void> {
    await this.beginStep("step", args);
    await super.stepInRequest(response, args);
  }

  protected override async pauseForGood(): Promise<boolean> {
    const wasStepping = this.isStepping;
    this.isStepping = false;
    const wasRunning = await super.pauseForGood();
    if (wasStepping) {
      await this.script("step").catch(() => undefined);
    }
    return wasRunning;
  }

  /** A stop with no thread is at a silent breakpoint of the script's. */
  private async report(stop: Stop, silentReason: string): Promise<void> {
    if (stop["thread-id"] === undefined) {
      this.sendStoppedEvent(silentReason, await this.gdb.queryCurrentThreadId(), true);
    } else {
      super.handleGDBStopped(stop);
    }
  }

  private async advance(stop: Stop): Promise<void> {
    const [command, ...remark] = (await this.script("advance")).split(" ");
    while (this.pauseCount > 0) {
      await sleep(RETRY_MS); // another request has the target for a moment
    }
    if (command !== "end" && command !== "foreign" && this.isStepping) {
      await this.mi(`-exec-${command}`);
      return;
    }

    this.isStepping = false;
    if (remark.join("")) {
      this.sendEvent(new OutputEvent(`${remark.join(" ")}.\n`, "important"));
    }
    await this.report(stop, command === "foreign" ? "breakpoint" : "step");
  }

  protected override handleGDBStopped(stop: Stop): void {
    if (stop.reason?.startsWith("exited")) {
      this.isStepping = false;
      return;
    }
    const work = this.isStepping ? this.advance(stop) : this.report(stop, "breakpoint");
    work
      .catch((error: unknown) => {
        this.isStepping = false;
        this.sendEvent(new OutputEvent(`${messageOf(error)}\n`, "console"));
        return this.report(stop, "step");
      })
      .catch(() => undefined); // GDB has gone
  }
}
