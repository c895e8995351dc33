import { type ChildProcessWithoutNullStreams, spawn } from "node:child_process";
import { homedir } from "node:os";
import * as vscode from "vscode";
import { createMessageConnection, type MessageConnection } from "vscode-jsonrpc/node";

const SHUTDOWN_GRACE_MS = 3000;
const STDERR_KEPT = 600;

/** One run of the server, and the JSON-RPC connection to it. */
export class ServerProcess {
  readonly connection: MessageConnection;
  /** Resolves to how the process ended, with the last words that it wrote. */
  readonly ended: Promise<string>;
  private readonly child: ChildProcessWithoutNullStreams;

  constructor(path: string, args: string[], log: vscode.OutputChannel) {
    const cwd = vscode.workspace.workspaceFolders?.[0]?.uri.fsPath ?? homedir();
    this.child = spawn(path, args, { cwd, windowsHide: true });
    this.connection = createMessageConnection(this.child.stdout, this.child.stdin);
    let stderr = "";
    this.child.stderr.setEncoding("utf8").on("data", (text: string) => {
      log.append(text);
      stderr = (stderr + text).slice(-STDERR_KEPT);
    });
    this.ended = new Promise<string>((resolve) => {
      this.child.on("error", (error) => resolve(`could not start: ${error.message}.`));
      this.child.on("close", (code, signal) => {
        resolve(
          signal ? `was stopped by ${signal}.` : `exited with code ${code ?? 0}.\n${stderr}`.trim(),
        );
      });
    }).finally(() => this.connection.dispose());
  }

  async stop(): Promise<void> {
    const timer = setTimeout(() => this.child.kill("SIGKILL"), SHUTDOWN_GRACE_MS);
    try {
      await this.connection.sendRequest("shutdown");
      await this.connection.sendNotification("exit");
    } catch {
      this.child.kill();
    }
    await this.ended;
    clearTimeout(timer);
  }
}
