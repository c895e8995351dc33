import * as vscode from "vscode";
import type { MessageConnection } from "vscode-jsonrpc/node";
import {
  checkVersion,
  type ClientRequests,
  type Handshake,
  messageOf,
  offer,
  type Requester,
  type ServerNotifications,
  type ServerRequests,
} from "../../chat/src/protocol";
import type { Link } from "../../chat/src/protocol/bridge";
import { serverCommand } from "./locate";
import { ServerProcess } from "./server-process";

/** A server that dies twice within this time stays down until the user restarts it. */
const CRASH_LOOP_MS = 30_000;
const HANDSHAKE_MS = 30_000;

export function workspaceFolder({ uri, name }: vscode.WorkspaceFolder): {
  uri: string;
  name: string;
} {
  return { uri: uri.toString(), name };
}

/** The dsh server: started when first needed, and again after a crash. */
export class Server {
  /** Absent until something needs the server. */
  link: Link | undefined;
  private readonly linkChanges = new vscode.EventEmitter<Link>();
  private readonly notifications = new vscode.EventEmitter<{ method: string; params: unknown }>();
  readonly onLink = this.linkChanges.event;
  readonly onNotification = this.notifications.event;
  private readonly handlers = new Map<string, (params: never) => Promise<unknown>>();
  private process: ServerProcess | undefined;
  private stopping: Promise<unknown> = Promise.resolve();
  private crashedAt = 0;

  constructor(
    private readonly context: vscode.ExtensionContext,
    readonly log: vscode.OutputChannel,
  ) {
    const restartIfWanted = (): void => void (this.link && this.restart());
    context.subscriptions.push(
      vscode.workspace.onDidGrantWorkspaceTrust(restartIfWanted),
      vscode.workspace.onDidChangeConfiguration((event) => {
        if (event.affectsConfiguration("dsh.server")) restartIfWanted();
      }),
    );
  }

  readonly request: Requester<ClientRequests> = async (method, params) => {
    if (!this.connection) throw new Error("The dsh server is not running.");
    return this.connection.sendRequest<never>(method, params);
  };

  /** Dropped while the server is down; each sender starts afresh when it is up again. */
  notify(method: string, params: object): void {
    const send = async (): Promise<void> => this.connection?.sendNotification(method, params);
    send().catch((error: unknown) => this.log.appendLine(`${method}: ${messageOf(error)}`));
  }

  on<M extends keyof ServerNotifications>(
    method: M,
    listener: (params: ServerNotifications[M]) => void,
  ): void {
    this.onNotification((message) => {
      if (message.method === method) listener(message.params as ServerNotifications[M]);
    });
  }

  serve<M extends keyof ServerRequests>(
    method: M,
    handler: (params: ServerRequests[M]["params"]) => Promise<ServerRequests[M]["result"]>,
  ): void {
    this.handlers.set(method, handler);
  }

  startOnce(): void {
    if (!this.link) void this.restart();
  }

  async restart(): Promise<void> {
    this.setLink({ state: "connecting" });
    await this.stop();
    // Another restart got there first.
    if (this.process) return;
    if (!vscode.workspace.isTrusted) {
      const message =
        "dsh edits files and runs commands, so it starts only in a trusted workspace.";
      this.setLink({ state: "down", message, remedy: "Manage Workspace Trust" });
      return;
    }
    try {
      await this.start();
    } catch (error) {
      this.fail(messageOf(error));
      await this.stop();
    }
  }

  async stop(): Promise<void> {
    this.stopping = Promise.all([this.stopping, this.process?.stop()]);
    this.process = undefined;
    await this.stopping;
  }

  private get connection(): MessageConnection | undefined {
    return this.link?.state === "up" ? this.process?.connection : undefined;
  }

  private async start(): Promise<void> {
    const { path, args } = serverCommand(this.context);
    const running = (this.process = new ServerProcess(path, args, this.log));
    const { connection } = running;
    for (const [method, handler] of this.handlers)
      connection.onRequest(method, (params) => handler(params as never));
    connection.onNotification((method, params) => this.notifications.fire({ method, params }));
    connection.listen();
    void running.ended.then(
      (how) => this.process === running && this.handleEnd(`The dsh server ${how}`),
    );

    const handshake = await this.shakeHands(connection);
    // The end of a process is reported above, with its cause.
    if (handshake === "closed" || this.process !== running) return;
    if (handshake === "silent")
      throw new Error(`${path} does not answer. Check that it is a dsh server.`);
    checkVersion(handshake);
    await connection.sendNotification("initialized", {});
    this.setLink({ state: "up" });
  }

  private shakeHands(connection: MessageConnection): Promise<Handshake | "closed" | "silent"> {
    const folders = vscode.workspace.workspaceFolders?.map(workspaceFolder);
    const answer = connection.sendRequest<Handshake>("initialize", {
      processId: process.pid,
      clientInfo: { name: vscode.env.appName, version: vscode.version },
      rootUri: folders?.[0]?.uri ?? null,
      workspaceFolders: folders ?? null,
      capabilities: {
        workspace: { workspaceFolders: true },
        ...offer({ approvals: true, buffers: true, languages: true }),
      },
    });
    return new Promise((resolve) => {
      setTimeout(resolve, HANDSHAKE_MS, "silent").unref();
      connection.onDispose(() => resolve("closed"));
      answer.then(resolve, (error: unknown) =>
        this.log.appendLine(`initialize: ${messageOf(error)}`),
      );
    });
  }

  private handleEnd(message: string): void {
    const recover = this.link?.state === "up" && Date.now() - this.crashedAt > CRASH_LOOP_MS;
    this.crashedAt = Date.now();
    this.process = undefined;
    this.fail(message);
    if (!recover) return;
    void this.restart();
    void vscode.window
      .showWarningMessage(
        `${message.split("\n", 1).join()} It was restarted, and your chats are kept.`,
        "Show Log",
      )
      .then((choice) => choice && this.log.show());
  }

  private fail(message: string): void {
    this.log.appendLine(message);
    this.setLink({ state: "down", message, remedy: "Restart" });
  }

  private setLink(link: Link): void {
    this.link = link;
    this.linkChanges.fire(link);
  }
}
