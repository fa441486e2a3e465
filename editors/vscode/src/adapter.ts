/** The debug adapter: cdt-gdb-adapter's, with cores, stubs and GDB's `async` commands added. */
import { existsSync } from "node:fs";
import * as path from "node:path";
import { InitializedEvent, Event, OutputEvent, TerminatedEvent } from "@vscode/debugadapter";
import { DebugProtocol } from "@vscode/debugprotocol";
import type { RequestArguments, VariableReference } from "cdt-gdb-adapter/dist/types/session";
import { PausingSession } from "./pausing";
import {
  ASYNC_REQUEST,
  AsyncArguments,
  AsyncOutput,
  Configuration,
  LAST_TREE_EVENT,
  messageOf,
  TREE_WORDS,
} from "./protocol";

const OLDEST_GDB = "13";

/** One word of a GDB/MI command. */
function miWord(text: string): string {
  return `"${text.replace(/["\\]/g, "\\$&").replace(/\n/g, "\\n").replace(/\r/g, "\\r")}"`;
}

function shellWord(text: string): string {
  return `'${text.replaceAll("'", "'\\''")}'`;
}

/** rust-gdb prints strings and collections, and gdb-multiarch knows other machines. */
function defaultGdb({ remote }: Configuration): string {
  const better = remote === undefined ? "rust-gdb" : "gdb-multiarch";
  const folders = process.env.PATH?.split(path.delimiter) ?? [];
  return folders.some((folder) => existsSync(path.join(folder, better))) ? better : "gdb";
}

function check(request: "launch" | "attach", settings: Configuration): void {
  const targets = [settings.pid, settings.core, settings.remote].filter((it) => it !== undefined);
  if (request === "attach" && targets.length !== 1) {
    throw new Error('To attach, give one of "pid", "core" and "remote".');
  }
  if (settings.pid !== undefined && !/^[1-9]\d*$/.test(String(settings.pid))) {
    throw new Error(`"pid" must be a process id, and is "${settings.pid}".`);
  }
  if (settings.program === undefined && (request === "launch" || settings.pid === undefined)) {
    throw new Error('"program" must name the ELF file.');
  }
}

class Session extends PausingSession {
  private settings: Configuration = {};
  private hasEnded = false;

  private async mi<Result>(command: string, ...words: string[]): Promise<Result> {
    return this.gdb.sendCommand<Result>([command, ...words.map(miWord)].join(" "));
  }

  private async cli(line: string): Promise<void> {
    await this.mi("-interpreter-exec console", line);
  }

  private async async(words: string[]): Promise<AsyncOutput> {
    const { output } = await this.mi<Partial<AsyncOutput>>("-symtrail-async", ...words);
    return { output: output ?? "" };
  }

  private fullPath(file: string): string {
    return path.resolve(this.settings.cwd ?? ".", file);
  }

  private answer(response: DebugProtocol.Response, work: Promise<unknown>): void {
    work.then(
      (body) => {
        this.sendResponse({ ...response, body });
      },
      (error: unknown) => {
        // Braces in a format are placeholders, and Rust's names are full of them.
        const variables = { _text: messageOf(error) };
        const showUser = response.command !== ASYNC_REQUEST; // the panel shows those itself
        const body = { error: { id: 1, format: "{_text}", variables, showUser } };
        this.sendResponse({ ...response, success: false, message: variables._text, body });
      },
    );
  }

  private async startGdb(common: RequestArguments): Promise<void> {
    const { gdb = defaultGdb(this.settings), symtrail } = this.settings;
    const environment = symtrail ? { SYMTRAIL: symtrail } : undefined;
    const args = { ...common, gdb, environment, gdbAsync: true, gdbNonStop: false };
    await this.setupCommonLoggerAndBackends(args);
    await this.spawn(args).catch((error: unknown) => {
      throw new Error(`Cannot start ${gdb}: ${messageOf(error)}`);
    });
    if (!this.gdb.gdbVersionAtLeast(OLDEST_GDB)) {
      throw new Error(`${gdb} is too old: symtrail needs GDB ${OLDEST_GDB} or later.`);
    }

    // GDB's standard error carries the program's output: see prepareLaunch.
    this.gdb.removeAllListeners("consoleStreamOutput");
    this.gdb.on("consoleStreamOutput", (text, stream) => {
      this.sendEvent(new OutputEvent(text, stream === "stderr" ? "stdout" : "console"));
    });
    this.gdb.on("exit", () => void this.end());
    this.watchTarget();

    await this.cli(`source ${path.join(__dirname, "gdb/symtrail.py")}`);
    await this.gdb.sendEnablePrettyPrint();
  }

  private async prepareLaunch(): Promise<void> {
    const { args = [], env = {} } = this.settings;
    // The program would otherwise share the pipes that we talk to GDB through.
    await this.cli(`set args ${args.map(shellWord).join(" ")} </dev/null >&2`);
    for (const [name, value] of Object.entries(env)) {
      await this.cli(`set environment ${name}=${value}`);
    }
  }

  private async attach(): Promise<void> {
    const { pid, core, remote, userPrograms = [] } = this.settings;
    this.isAttach = true;
    if (pid !== undefined) {
      await this.mi(`-target-attach ${pid}`);
    } else if (core !== undefined) {
      await this.openCore(this.fullPath(core));
    } else if (remote !== undefined) {
      this.isRemote = true;
      await this.cli(`target remote ${remote}`);
      // A stub under an operating system sends a signal. A second one would stop the next continue.
      await this.mi("-info-os cpus").catch(() => (this.losesInterrupts = true));
    }
    if (userPrograms.length) {
      await this.async(["exe", ...userPrograms.map((file) => this.fullPath(file))]);
      this.forceConditions();
    }
  }

  /** GDB checks a condition in the symbols that are loaded, which may be another program's. */
  private forceConditions(): void {
    const send = this.gdb.sendCommand.bind(this.gdb);
    this.gdb.sendCommand = (command) =>
      send(command.replace(/^-break-insert (?=(.* )?-c )/, "$&--force-condition "));
  }

  /** GDB 16 began to take quotes around this file's name, and to need them for a blank. */
  private async openCore(file: string): Promise<void> {
    await this.cli(`core-file ${this.gdb.gdbVersionAtLeast("16") ? miWord(file) : file}`);
  }

  private async open(request: "launch" | "attach", args: RequestArguments): Promise<void> {
    this.settings = args;
    check(request, this.settings);

    const program = this.settings.program && this.fullPath(this.settings.program);
    await this.startGdb({ ...args, program });
    if (program) {
      await this.gdb.sendFileExecAndSymbols(program);
    }
    await (request === "launch" ? this.prepareLaunch() : this.attach());
    for (const line of this.settings.initCommands ?? []) {
      await this.cli(line);
    }

    this.isInitialized = true;
    this.sendEvent(new InitializedEvent());
  }

  protected override attachOrLaunchRequest(
    response: DebugProtocol.Response,
    request: "launch" | "attach",
    args: RequestArguments,
  ): Promise<void> {
    this.answer(response, this.open(request, args));
    return Promise.resolve();
  }

  /** What we attach to stays stopped: its tree is what the user came for. */
  private async begin(): Promise<void> {
    if (this.isAttach) {
      this.sendStoppedEvent("entry", await this.gdb.queryCurrentThreadId(), true);
    } else {
      await this.mi(this.settings.stopAtEntry ? "-exec-run --start" : "-exec-run");
    }
  }

  protected override configurationDoneRequest(response: DebugProtocol.Response): Promise<void> {
    this.answer(response, this.begin());
    return Promise.resolve();
  }

  private async whileStopped(words: string[]): Promise<AsyncOutput> {
    await this.pauseIfNeeded();
    try {
      return await this.async(words);
    } finally {
      await this.continueIfNeeded();
    }
  }

  protected override customRequest(
    command: string,
    response: DebugProtocol.Response,
    args: AsyncArguments,
  ): void {
    if (command === ASYNC_REQUEST) {
      this.answer(response, this.whileStopped(args.words));
    } else {
      super.customRequest(command, response, args);
    }
  }

  /** Harts may run different programs at one address, and GDB can hold the symbols of only one. */
  private async follow(threadId: number | undefined): Promise<void> {
    if (this.settings.userPrograms?.length && threadId !== undefined && !this.isRunning) {
      await this.mi(`-symtrail-follow --thread ${threadId}`).catch(() => undefined);
    }
  }

  private inTurn = Promise.resolve();

  /** Runs a request about a thread with that thread's symbols, and no other request between. */
  private withSymbols(threadId: number | undefined, request: () => Promise<void>): Promise<void> {
    this.inTurn = this.inTurn.then(() => this.follow(threadId)).then(request);
    return this.inTurn;
  }

  protected override stackTraceRequest(
    response: DebugProtocol.StackTraceResponse,
    args: DebugProtocol.StackTraceArguments,
  ): Promise<void> {
    return this.withSymbols(args.threadId, () => super.stackTraceRequest(response, args));
  }

  protected override variablesRequest(
    response: DebugProtocol.VariablesResponse,
    args: DebugProtocol.VariablesArguments,
  ): Promise<void> {
    const variable = this.variableHandles.get(args.variablesReference) as
      VariableReference | undefined;
    const frame = variable && this.frameHandles.get(variable.frameHandle);
    return this.withSymbols(frame?.threadId, () => super.variablesRequest(response, args));
  }

  private async end(): Promise<void> {
    if (this.hasEnded) {
      return;
    }
    this.hasEnded = true;
    if (this.gdb.isActive()) {
      await this.async(TREE_WORDS).then(
        (tree) => {
          this.sendEvent(new Event(LAST_TREE_EVENT, tree));
        },
        () => undefined, // nothing was traced
      );
    }
    this.sendEvent(new TerminatedEvent());
  }

  protected override handleGDBStopped(result: { reason?: string }): void {
    if (result.reason?.startsWith("exited")) {
      return;
    }
    if (!("thread-id" in result)) {
      // A silent breakpoint of the script's, which stands in for one of the user's.
      void this.gdb.queryCurrentThreadId().then((thread) => {
        this.sendStoppedEvent("breakpoint", thread, true);
      });
    } else {
      super.handleGDBStopped(result);
    }
  }

  /** This comes however the target ends: by exit, by a signal, or when a stub hangs up. */
  protected override handleGDBNotify(kind: string, data: unknown): void {
    if (kind === "thread-group-exited" && this.isInitialized) {
      void this.end();
    } else if (/^(thread|breakpoint)-/.test(kind)) {
      super.handleGDBNotify(kind, data);
    }
  }

  /** GDB ends a program that it launched, and detaches from any other. */
  private async quit(): Promise<void> {
    this.hasEnded = true;
    if ((this.gdb as typeof this.gdb | undefined)?.isActive()) {
      await this.pauseForGood(); // a stub takes no request while its target runs
      await this.gdb.sendGDBExit();
    }
  }

  protected override disconnectRequest(response: DebugProtocol.Response): Promise<void> {
    this.answer(response, this.quit());
    return Promise.resolve();
  }

  protected override terminateRequest(response: DebugProtocol.Response): void {
    this.sendResponse(response);
    this.sendEvent(new TerminatedEvent());
  }
}

new Session().start(process.stdin, process.stdout);
