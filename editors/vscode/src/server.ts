/** A program that the adapter starts for its GDB stub: QEMU, or a debug probe's server. */
import { ChildProcessWithoutNullStreams, spawn } from "node:child_process";
import { mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import * as path from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { Configuration, messageOf } from "./protocol";

const RETRY_MS = 50;
const KEPT_CHARACTERS = 1000; // of its complaints

export class Server {
  readonly address: string;
  private readonly name: string;
  private readonly process: ChildProcessWithoutNullStreams;
  private readonly folder?: string;
  private complaints = "";
  /** Why it is not running. */
  private failure?: string;

  /** QEMU waits at reset, on a socket that only this user can reach. */
  constructor(
    { qemu, server = [], remote = "", cwd, env }: Configuration,
    print: (text: string) => void,
  ) {
    this.folder = qemu && mkdtempSync(path.join(tmpdir(), "symtrail-"));
    this.address = this.folder ? path.join(this.folder, "stub") : remote;
    const stub = `unix:${this.address.replaceAll(",", ",,")},server=on,wait=off`;
    const [name = "", ...args] = qemu ? [...qemu, "-S", "-gdb", stub] : server;
    this.name = name;

    // In a group of its own, since a script or `make` may start the real one.
    this.process = spawn(name, args, { cwd, env: { ...process.env, ...env }, detached: true });
    this.process.stdin.on("error", () => undefined);
    this.process.stdout.setEncoding("utf8").on("data", print);
    this.process.stderr.setEncoding("utf8").on("data", (text: string) => {
      this.complaints = (this.complaints + text).slice(-KEPT_CHARACTERS);
      print(text);
    });
    this.process.on("error", (error) => {
      this.failure = `Cannot start ${name}: ${error.message}`;
    });
    this.process.on("close", () => {
      this.failure ??= `${name} has ended before its stub was ready. ${this.complaints}`.trim();
    });

    process.on("exit", () => {
      this.end();
    });
    process.on("SIGTERM", () => process.exit());
  }

  /** Tries until it listens. That may take long, if it builds the kernel first. */
  async reach(connect: (address: string) => Promise<void>): Promise<void> {
    while (this.failure === undefined) {
      try {
        await connect(this.address);
        return;
      } catch (error) {
        if (!/refused|No such file/.test(messageOf(error))) {
          throw new Error(`${this.name}: ${messageOf(error)}`);
        }
      }
      await sleep(RETRY_MS);
    }
    throw new Error(this.failure);
  }

  type(text: string): void {
    this.process.stdin.write(text);
  }

  end(): void {
    if (this.failure === undefined && this.process.pid !== undefined) {
      this.failure = "The session has ended.";
      try {
        process.kill(-this.process.pid, "SIGTERM");
      } catch {
        // It has just ended by itself.
      }
    }
    if (this.folder) {
      rmSync(this.folder, { recursive: true, force: true });
    }
  }
}
