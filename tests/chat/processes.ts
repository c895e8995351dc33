import { type ChildProcess, spawn, type SpawnOptions } from "node:child_process";
import { once } from "node:events";
import { join, resolve } from "node:path";
import { createInterface } from "node:readline";

const BUILT = resolve(__dirname, "../..", process.env.CARGO_TARGET_DIR ?? "target", "debug");

export const SERVER = process.env.DSH_TEST_SERVER ?? join(BUILT, "dsh");
export const SCRIPTED_MODEL = process.env.DSH_TEST_MODEL ?? join(BUILT, "scripted-model");

/** A program that prints the URL at which it serves. */
export class Service {
  private constructor(
    private readonly child: ChildProcess,
    readonly url: string,
  ) {}

  static async start(
    command: string,
    args: string[],
    options: SpawnOptions = {},
  ): Promise<Service> {
    const child = spawn(command, args, {
      ...options,
      detached: true,
      stdio: ["pipe", "pipe", "inherit"],
    });
    await once(child, "spawn");
    for await (const line of createInterface(child.stdout)) {
      const url = /http:\/\/127\.0\.0\.1:\S+/.exec(line)?.[0];
      if (!url) continue;
      child.stdout.resume();
      return new Service(child, url);
    }
    throw new Error(`${command} ended without printing its URL.`);
  }

  /** Kills the program with all that it started. */
  async stop(): Promise<void> {
    const { pid, exitCode, signalCode } = this.child;
    if (pid === undefined || exitCode !== null || signalCode !== null) return;
    process.kill(-pid, "SIGKILL");
    await once(this.child, "exit");
  }
}
