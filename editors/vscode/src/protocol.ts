/** What the adapter, the extension and the panel say to each other. */

/** A launch configuration; package.json describes each member. */
export interface Configuration {
  program?: string;
  args?: string[];
  cwd?: string;
  env?: Record<string, string>;
  stopAtEntry?: boolean;
  pid?: number | string;
  core?: string;
  remote?: string;
  qemu?: string[];
  server?: string[];
  userPrograms?: string[];
  gdb?: string;
  initCommands?: string[];
  /** The setting symtrail.path. */
  symtrail?: string;
  /** The client shows CONSOLE_EVENT. */
  hasTerminal?: boolean;
}

/** A DAP request: it runs GDB's `async WORD...`, and answers with what that prints. */
export const ASYNC_REQUEST = "symtrail/async";
export interface AsyncArguments {
  words: string[];
}
export interface AsyncOutput {
  output: string;
}

/** A DAP event: an AsyncOutput with the last tree of a traced program that has ended. */
export const LAST_TREE_EVENT = "symtrail/lastTree";

/** An event with what a started machine has printed, and a request with what is typed to it. */
export const CONSOLE_EVENT = "symtrail/console";
export const CONSOLE_REQUEST = "symtrail/type";
export interface ConsoleText {
  text: string;
}

/** `--panel` adds the groups and labels that view.js draws. */
export const TREE_WORDS = ["tree", "--format", "json", "--panel"];

export interface Crate {
  name: string;
  poll_functions: number;
  sync_functions: number;
  library: boolean;
  listed: boolean;
}

/** What `async status --format json` prints. */
export interface Status {
  tracing: boolean;
  root: string | null;
  /** Empty until there is a whitelist. */
  crates: Crate[];
  /** The functions that may be the root. */
  roots: string[];
}

export interface PanelState {
  phase: "idle" | "starting" | "running" | "stopped";
  /** Whether the target can run at all, which a core cannot. */
  canRun: boolean;
  status?: Status;
  error?: string;
}

export type ToPanel = { state: PanelState } | { snapshot: object | null } | { log: string };

export type Button = "start" | "continue" | "pause" | "stop" | "generate" | "trace" | "untrace";

export type FromPanel =
  | { action: "ready" | Button }
  | { action: "crate"; name: string; isOn: boolean }
  | { action: "locals"; isOn: boolean }
  | { action: "root"; name: string }
  | { action: "source"; file: string; line: number };

export function messageOf(error: unknown): string {
  return error instanceof Error ? error.message : String(error);
}
