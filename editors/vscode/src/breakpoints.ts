/** Breakpoints whose conditions, hit counts and messages the GDB script evaluates at each hit. */
import { DebugProtocol } from "@vscode/debugprotocol";
import { miWord, PausingSession } from "./pausing";
import { messageOf } from "./protocol";

type Wanted = Partial<DebugProtocol.SourceBreakpoint & DebugProtocol.FunctionBreakpoint>;

interface Inserted {
  number: string;
  line?: string;
  pending?: string;
}

const FUNCTIONS = ""; // in place of a file

export class BreakpointSession extends PausingSession {
  /** GDB would check a condition in the symbols that are loaded, which may be another program's. */
  protected checksConditions = true;
  /** By file, and then by all that was asked for. One that stays keeps its count of hits. */
  private readonly inserted = new Map<string, Map<string, DebugProtocol.Breakpoint>>();
  private changes = Promise.resolve();

  private async insert(file: string, wanted: Wanted): Promise<DebugProtocol.Breakpoint> {
    const { condition = "", hitCondition = "", logMessage = "" } = wanted;
    const flags = [
      "-f",
      ...(wanted.mode === "hardware" ? ["-h"] : []),
      ...(condition && this.checksConditions ? ["-c", miWord(condition)] : []),
      ...(file === FUNCTIONS
        ? ["--function", miWord(wanted.name ?? "")]
        : ["--source", miWord(file), "--line", String(wanted.line)]),
    ];
    const result = await this.mi<{ bkpt: Inserted | [Inserted, ...Inserted[]] }>(
      `-break-insert ${flags.join(" ")}`,
    );
    const bkpt = Array.isArray(result.bkpt) ? result.bkpt[0] : result.bkpt; // then its locations
    try {
      if (condition || hitCondition || logMessage) {
        await this.mi(`-symtrail-rule ${bkpt.number}`, condition, hitCondition, logMessage);
      }
    } catch (error) {
      await this.mi(`-break-delete ${bkpt.number}`);
      throw error;
    }

    if (file === FUNCTIONS) {
      this.functionBreakpoints.push(bkpt.number);
    }
    const line = bkpt.line === undefined ? wanted.line : Number(bkpt.line);
    const message = bkpt.pending && "No loaded program has code there.";
    return { id: Number(bkpt.number), verified: !bkpt.pending, line, message };
  }

  private async replace(file: string, all: Wanted[]): Promise<DebugProtocol.Breakpoint[]> {
    const keys = all.map((wanted) => JSON.stringify(wanted));
    const known = this.inserted.get(file) ?? new Map<string, DebugProtocol.Breakpoint>();
    this.inserted.set(file, known);
    for (const [key, { id }] of known) {
      if (!keys.includes(key)) {
        known.delete(key);
        await this.mi(`-break-delete ${id}`);
      }
    }

    const results = [];
    for (const wanted of all) {
      const key = JSON.stringify(wanted);
      try {
        const result = known.get(key) ?? (await this.insert(file, wanted));
        known.set(key, result);
        results.push(result);
      } catch (error) {
        results.push({ verified: false, message: messageOf(error) });
      }
    }
    return results;
  }

  private change(response: DebugProtocol.Response, file: string, all: Wanted[]): Promise<void> {
    const work = this.changes.then(async () => ({
      breakpoints: await this.whileStopped(() => this.replace(file, all)),
    }));
    this.answer(response, work);
    this.changes = work.then(
      () => undefined,
      () => undefined,
    );
    return this.changes;
  }

  protected override setBreakPointsRequest(
    response: DebugProtocol.SetBreakpointsResponse,
    args: DebugProtocol.SetBreakpointsArguments,
  ): Promise<void> {
    return this.change(response, args.source.path ?? "?", args.breakpoints ?? []);
  }

  protected override setFunctionBreakPointsRequest(
    response: DebugProtocol.SetFunctionBreakpointsResponse,
    args: DebugProtocol.SetFunctionBreakpointsArguments,
  ): Promise<void> {
    return this.change(response, FUNCTIONS, args.breakpoints);
  }
}
