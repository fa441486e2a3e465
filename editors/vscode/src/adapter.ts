/** The debug adapter: cdt-gdb-adapter's, with cores, stubs and GDB's `async` commands added. */
import { existsSync } from "node:fs";
import * as path from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { InitializedEvent, Event, OutputEvent, TerminatedEvent } from "@vscode/debugadapter";
import { DebugProtocol } from "@vscode/debugprotocol";
import type { RequestArguments } from "cdt-gdb-adapter/dist/types/session";
import { CallStackSession } from "./callStack";
import { miWord } from "./pausing";
import {
  ASYNC_REQUEST,
  AsyncArguments,
  AsyncOutput,
  Configuration,
  CONSOLE_EVENT,
  CONSOLE_REQUEST,
  ConsoleText,
  LAST_TREE_EVENT,
  messageOf,
  TREE_WORDS,
} from "./protocol";
import { Server } from "./server";

const OLDEST_GDB = "13";
const RESUMING_MS = 200; // a stub does not say when its target runs

function shellWord(text: string): string {
  return `'${text.replaceAll("'", "'\\''")}'`;
}

/** rust-gdb prints strings and collections, and gdb-multiarch knows other machines. */
function defaultGdb({ remote, qemu }: Configuration): string {
  const better = (remote ?? qemu) === undefined ? "rust-gdb" : "gdb-multiarch";
  const folders = process.env.PATH?.split(path.delimiter) ?? [];
  return folders.some((folder) => existsSync(path.join(folder, better))) ? better : "gdb";
}

function check(request: "launch" | "attach", settings: Configuration): void {
  const targets = [settings.pid, settings.core, settings.remote].filter((it) => it !== undefined);
  if (request === "attach" && targets.length !== 1) {
    throw new Error('To attach, give one of "pid", "core" and "remote".');
  }
  for (const key of ["qemu", "server"] as const) {
    const command = settings[key];
    if (command !== undefined && !(Array.isArray(command) && command.length > 0)) {
      throw new Error(`"${key}" must be a list of a program and its arguments.`);
    }
  }
  if (settings.qemu && (request === "attach" || (settings.remote ?? settings.server))) {
    throw new Error('"qemu" is for a launch, and takes neither "remote" nor "server".');
  }
  if (request === "launch" && (settings.server === undefined) !== (settings.remote === undefined)) {
    throw new Error('To launch a stub, give both "server" and its address in "remote".');
  }
  if (settings.pid !== undefined && !/^[1-9]\d*$/.test(String(settings.pid))) {
    throw new Error(`"pid" must be a process id, and is "${settings.pid}".`);
  }
  if (settings.program === undefined && (request === "launch" || settings.pid === undefined)) {
    throw new Error('"program" must name the ELF file.');
  }
}

class Session extends CallStackSession {
  private settings: Configuration = {};
  private server?: Server;
  private hasEnded = false;

  private async cli(line: string): Promise<void> {
    await this.mi("-interpreter-exec console", line);
  }

  private async async(words: string[]): Promise<AsyncOutput> {
    const output = await this.script("async", ...words);
    if (words[0] === "trace") {
      this.redrawStacks();
    }
    return { output };
  }

  private fullPath(file: string): string {
    return path.resolve(this.settings.cwd ?? ".", file);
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

  private async connect(address: string): Promise<void> {
    this.isRemote = true;
    await this.cli(`target remote ${address}`);
    // A stub under an operating system sends a signal. A second one would stop the next continue.
    await this.mi("-info-os cpus").catch(() => (this.losesInterrupts = true));
  }

  private startServer(): void {
    this.server = new Server(this.settings, (text) => {
      this.sendEvent(
        this.settings.hasTerminal
          ? new Event(CONSOLE_EVENT, { text })
          : new OutputEvent(text, "stdout"),
      );
    });
  }

  private async attach(): Promise<void> {
    const { pid, core, remote, userPrograms = [] } = this.settings;
    this.isAttach = true;
    if (pid !== undefined) {
      await this.mi(`-target-attach ${pid}`);
    } else if (core !== undefined) {
      await this.openCore(this.fullPath(core));
    } else if (this.server) {
      await this.cli("set tcp auto-retry off");
      await this.server.reach((address) => this.connect(address));
    } else if (remote !== undefined) {
      await this.connect(remote);
    }
    if (userPrograms.length) {
      await this.async(["exe", ...userPrograms.map((file) => this.fullPath(file))]);
      this.hasUserPrograms = true;
      this.checksConditions = false;
    }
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
    if (request === "launch" && (this.settings.qemu ?? this.settings.server)) {
      this.startServer();
    }
    if (program) {
      await this.gdb.sendFileExecAndSymbols(program);
    }
    await (request === "launch" && !this.server ? this.prepareLaunch() : this.attach());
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
    if (this.server && !this.settings.stopAtEntry) {
      await this.mi("-exec-continue");
    } else if (this.isAttach) {
      this.sendStoppedEvent("entry", await this.gdb.queryCurrentThreadId(), true);
    } else {
      await this.mi(this.settings.stopAtEntry ? "-exec-run --start" : "-exec-run");
    }
  }

  protected override configurationDoneRequest(response: DebugProtocol.Response): Promise<void> {
    this.answer(response, this.begin());
    return Promise.resolve();
  }

  protected override customRequest(
    command: string,
    response: DebugProtocol.Response,
    args: AsyncArguments & ConsoleText,
  ): void {
    if (command === ASYNC_REQUEST) {
      this.answer(
        response,
        this.whileStopped(() => this.async(args.words)),
      );
    } else if (command === CONSOLE_REQUEST) {
      this.server?.type(args.text);
      this.sendResponse(response);
    } else {
      super.customRequest(command, response, args);
    }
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

  /** This comes however the target ends: by exit, by a signal, or when a stub hangs up. */
  protected override handleGDBNotify(kind: string, data: unknown): void {
    if (kind === "thread-group-exited" && this.isInitialized) {
      void this.end();
    } else if (/^(thread|breakpoint)-/.test(kind)) {
      super.handleGDBNotify(kind, data);
    }
  }

  /** A debug probe leaves its target halted on a detach, so that is resumed and GDB ended. */
  private async leave(): Promise<void> {
    if (this.isRemote && (await this.script("leave").catch(() => "")) === "board") {
      await this.cli("delete");
      await this.mi("-exec-continue");
      await sleep(RESUMING_MS);
      await this.script("vanish").catch(() => undefined);
    } else {
      await this.gdb.sendGDBExit();
    }
  }

  /** GDB ends a program that it launched, and detaches from any other. */
  private async quit(): Promise<void> {
    this.hasEnded = true;
    if ((this.gdb as typeof this.gdb | undefined)?.isActive()) {
      await this.pauseForGood(); // a stub takes no request while its target runs
      await this.leave();
    }
    this.server?.end();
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
