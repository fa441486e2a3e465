/** The Call Stack: GDB's frames with their futures' CIDs, and those of the other privilege level. */
import * as path from "node:path";
import { InvalidatedEvent } from "@vscode/debugadapter";
import { DebugProtocol } from "@vscode/debugprotocol";
import type { VariableReference } from "cdt-gdb-adapter/dist/types/session";
import { SteppingSession } from "./stepping";

const MOST_FRAMES = 200;
const ASYNC_BODY = /::\{async_fn#\d+\}|(?<=\{async_(?:block|closure)#\d+\})/;

/** As GDB lists it. */
interface PhysicalFrame {
  level: string;
  addr: string;
  func?: string;
  fullname?: string;
  line?: string;
}

/** As `async backtrace --format json` prints it. */
interface LogicalFrame {
  name: string;
  kind: "async" | "sync";
  cid: number | null;
  file: string | null;
  line: number | null;
  library: boolean;
  place?: string;
  pc?: string;
  locals?: { name: string; type: string; value: string }[];
}

function nameOf({ kind, cid, name }: LogicalFrame): string {
  return kind === "sync" ? name : `[async${cid === null ? "" : ` CID:${cid}`}] ${name}`;
}

function sourceOf(file: string | null | undefined): DebugProtocol.Source | undefined {
  return file ? { name: path.basename(file), path: file } : undefined;
}

/** Takes from the list the frame that is this one of GDB's, and those before it. */
function take(logical: LogicalFrame[], frame: PhysicalFrame): LogicalFrame | undefined {
  const index = logical.findIndex(
    (it) => BigInt(it.pc ?? 0) === BigInt(frame.addr) && it.line === Number(frame.line),
  );
  return logical.splice(0, index + 1).at(-1);
}

export class CallStackSession extends SteppingSession {
  protected hasUserPrograms = false;
  /** By their handles: the frames that GDB does not know. */
  private readonly foreignFrames = new Map<number, LogicalFrame>();
  /** By thread, until the next stop. A client asks for a stack in pieces. */
  private readonly stacks = new Map<number, DebugProtocol.StackFrame[]>();
  private inTurn: Promise<unknown> = Promise.resolve();

  protected override sendStoppedEvent(reason: string, thread: number, areAll?: boolean): void {
    this.foreignFrames.clear();
    this.stacks.clear();
    super.sendStoppedEvent(reason, thread, areAll);
  }

  /** Futures get their CIDs when tracing begins. */
  protected redrawStacks(): void {
    this.stacks.clear();
    this.sendEvent(new InvalidatedEvent(["stacks"]));
  }

  /** Harts may run different programs at one address, and GDB can hold the symbols of only one. */
  private withSymbols<Result>(
    threadId: number | undefined,
    request: () => Promise<Result>,
  ): Promise<Result> {
    const work = this.inTurn.then(async () => {
      if (this.hasUserPrograms && threadId !== undefined && !this.isRunning) {
        await this.script(`follow --thread ${threadId}`).catch(() => undefined);
      }
      return request();
    });
    this.inTurn = work.catch(() => undefined);
    return work;
  }

  private async logicalFrames(threadId: number): Promise<LogicalFrame[]> {
    const text = await this.script(`backtrace --thread ${threadId}`).catch(() => "");
    return text ? (JSON.parse(text) as { frames: LogicalFrame[] }).frames : [];
  }

  private showPhysical(
    threadId: number,
    frame: PhysicalFrame,
    logical: LogicalFrame | undefined,
  ): DebugProtocol.StackFrame {
    const func = frame.func ?? "??";
    const own = ASYNC_BODY.test(func) ? `[async] ${func.replace(ASYNC_BODY, "")}` : func;
    return {
      id: this.frameHandles.create({ threadId, frameId: Number(frame.level) }),
      name: logical?.kind === "async" ? nameOf(logical) : own,
      source: sourceOf(frame.fullname),
      line: Number(frame.line ?? 0),
      column: 0,
      instructionPointerReference: frame.addr,
      presentationHint: logical?.library ? "subtle" : "normal",
    };
  }

  private showForeign(threadId: number, frame: LogicalFrame): DebugProtocol.StackFrame {
    const id = this.frameHandles.create({ threadId, frameId: -1 });
    this.foreignFrames.set(id, frame);
    return {
      id,
      name: nameOf(frame),
      source: sourceOf(frame.file),
      line: frame.line ?? 0,
      column: 0,
      presentationHint: frame.library ? "subtle" : "normal",
    };
  }

  private async readStack(threadId: number): Promise<DebugProtocol.StackFrame[]> {
    const { stack } = await this.mi<{ stack: PhysicalFrame[] }>(
      `-stack-list-frames --thread ${threadId} 0 ${MOST_FRAMES - 1}`,
    );
    const logical = await this.logicalFrames(threadId);
    const own = logical.filter((it) => it.place === undefined);
    const foreign = logical.filter((it) => it.place !== undefined);
    while (foreign.length > 0 && stack.length > 1 && stack.at(-1)?.func === "??") {
      stack.pop(); // GDB has run off the end of the stack
    }

    const frames = stack.map((frame) => this.showPhysical(threadId, frame, take(own, frame)));
    if (foreign[0]) {
      const label = { ...foreign[0], kind: "sync" as const, file: null, line: null, locals: [] };
      const shown = this.showForeign(threadId, { ...label, name: foreign[0].place ?? "" });
      frames.push({ ...shown, presentationHint: "label" });
    }
    return [...frames, ...foreign.map((frame) => this.showForeign(threadId, frame))];
  }

  protected override stackTraceRequest(
    response: DebugProtocol.StackTraceResponse,
    { threadId, startFrame = 0, levels }: DebugProtocol.StackTraceArguments,
  ): Promise<void> {
    const work = this.withSymbols(threadId, async () => {
      if (this.isRunning) {
        return { stackFrames: [] };
      }
      const frames = this.stacks.get(threadId) ?? (await this.readStack(threadId));
      this.stacks.set(threadId, frames);
      const stackFrames = frames.slice(startFrame, levels ? startFrame + levels : undefined);
      return { stackFrames, totalFrames: frames.length };
    });
    this.answer(response, work);
    return Promise.resolve();
  }

  protected override scopesRequest(
    response: DebugProtocol.ScopesResponse,
    args: DebugProtocol.ScopesArguments,
  ): void {
    if (!this.foreignFrames.has(args.frameId)) {
      super.scopesRequest(response, args);
      return;
    }
    const variablesReference = this.variableHandles.create({
      type: "frame",
      frameHandle: args.frameId,
    });
    response.body = { scopes: [{ name: "Local", variablesReference, expensive: false }] };
    this.sendResponse(response);
  }

  protected override async variablesRequest(
    response: DebugProtocol.VariablesResponse,
    args: DebugProtocol.VariablesArguments,
  ): Promise<void> {
    const variable = this.variableHandles.get(args.variablesReference) as
      VariableReference | undefined;
    const foreign = variable && this.foreignFrames.get(variable.frameHandle);
    if (foreign) {
      const locals = foreign.locals ?? [];
      response.body = { variables: locals.map((it) => ({ ...it, variablesReference: 0 })) };
      this.sendResponse(response);
      return;
    }
    const frame = variable && this.frameHandles.get(variable.frameHandle);
    await this.withSymbols(frame?.threadId, () => super.variablesRequest(response, args));
  }
}
