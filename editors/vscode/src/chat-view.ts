import * as vscode from "vscode";
import {
  type ClientRequests,
  type EventBatch,
  messageOf,
  type OpenedSession,
  type SessionRef,
} from "../../chat/src/protocol";
import type { HostNotifications, HostRequests, SavedChat } from "../../chat/src/protocol/bridge";
import type { DocumentSync } from "./document-sync";
import { insert, openFile, openUrl } from "./host-actions";
import type { Review } from "./review";
import type { Server } from "./server";
import type { Sessions } from "./sessions";

const VIEW_ID = "dsh.chat";
const SAVED_KEY = "chat.v1";
/** Each message to a webview crosses the window's main thread, ahead of edits, so they travel together. */
const BATCH_MS = 16;
const HIDDEN_BATCH_MS = 400;
const OPENING_METHODS = ["dsh/session/new", "dsh/session/open", "dsh/session/fork"];

interface Request {
  id: number;
  method: string;
  params: object;
}

type HostHandlers = { [M in keyof HostRequests]: (params: HostRequests[M]["params"]) => unknown };

function page(webview: vscode.Webview, dist: vscode.Uri): string {
  const asset = (name: string): string =>
    webview.asWebviewUri(vscode.Uri.joinPath(dist, name)).toString();
  const own = webview.cspSource;
  return `<!doctype html>
<html lang="en">
<head>
<meta charset="utf-8">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; script-src ${own} blob:; style-src ${own}; img-src data:; form-action 'none'">
<meta name="viewport" content="width=device-width, initial-scale=1">
<link rel="stylesheet" href="${asset("chat.css")}">
<script type="module" src="${asset("chat.js")}"></script>
</head>
<body></body>
</html>`;
}

/** Hosts the chat in a webview, and relays the protocol between it and the server. */
export class ChatView {
  private view: vscode.WebviewView | undefined;
  /** Stands for one load of the page, so that a reloaded page gets no answer meant for the last. */
  private load: object | undefined;
  private readonly awaitingLoad: object[] = [];
  private outbox: object[] = [];

  constructor(
    private readonly context: vscode.ExtensionContext,
    private readonly server: Server,
    private readonly sync: DocumentSync,
    private readonly sessions: Sessions,
    private readonly review: Review,
  ) {
    const provider = { resolveWebviewView: (view: vscode.WebviewView) => this.resolve(view) };
    context.subscriptions.push(
      vscode.window.registerWebviewViewProvider(VIEW_ID, provider, {
        webviewOptions: { retainContextWhenHidden: true },
      }),
      server.onLink((link) => this.post({ method: "host/link", params: link })),
      server.onNotification(({ method, params }) => {
        // The chat draws nodes only, so the log entries stay behind.
        const isBatch = method === "dsh/session/event";
        this.post({ method, params: isBatch ? { ...(params as EventBatch), events: [] } : params });
      }),
      sync.onState(() => this.postActive()),
    );
  }

  isShowing(sessionId: string): boolean {
    return this.view?.visible === true && this.saved?.current === sessionId;
  }

  /** A count of 0 hides the badge, which `undefined` fails to do. */
  showWaiting(count: number): void {
    if (this.view) this.view.badge = { value: count, tooltip: count ? "dsh needs an answer" : "" };
  }

  /** Tells the chat something. It is opened if it has to be, and takes focus only if asked to. */
  async tell<M extends keyof HostNotifications>(
    method: M,
    params: HostNotifications[M],
    focus: boolean,
  ): Promise<void> {
    if (focus || !this.view)
      await vscode.commands.executeCommand(`${VIEW_ID}.focus`, { preserveFocus: !focus });
    if (this.load) this.post({ method, params });
    else this.awaitingLoad.push({ method, params });
  }

  private get saved(): SavedChat | undefined {
    return this.context.workspaceState.get(SAVED_KEY);
  }

  private resolve(view: vscode.WebviewView): void {
    const dist = vscode.Uri.joinPath(this.context.extensionUri, "dist");
    this.view = view;
    this.load = undefined;
    view.webview.options = { enableScripts: true, localResourceRoots: [dist] };
    view.webview.html = page(view.webview, dist);
    view.webview.onDidReceiveMessage((request: Request) => this.answer(request));
    view.onDidDispose(() => {
      if (this.view === view) this.view = this.load = undefined;
    });
    this.server.startOnce();
  }

  private readonly handlers: HostHandlers = {
    "host/ready": () => ({ saved: this.saved }),
    "host/save": (state) => this.context.workspaceState.update(SAVED_KEY, state),
    "host/reconnect": () =>
      vscode.workspace.isTrusted
        ? this.server.restart()
        : vscode.commands.executeCommand("workbench.trust.manage"),
    "host/showLog": () => this.server.log.show(),
    "host/openUrl": ({ url }) => openUrl(url),
    "host/openFile": openFile,
    "host/showDiff": ({ sessionId, uri }) => this.review.showDiff(sessionId, uri),
    "host/insert": ({ text }) => insert(this.sync.editor, text),
  };

  private async answer({ id, method, params }: Request): Promise<void> {
    const starting = method === "host/ready";
    if (starting) [this.load, this.outbox] = [{}, []];
    const { load } = this;
    let response;
    try {
      const result = method.startsWith("dsh/")
        ? await this.relay(method, params)
        : await this.handlers[method as keyof HostHandlers](params as never);
      response = { id, result: result ?? null };
    } catch (error) {
      response = {
        id,
        error: { code: 0, message: messageOf(error), data: (error as { data?: unknown }).data },
      };
    }
    if (load !== this.load) return;
    this.post(response);
    if (!starting) return;
    this.post({ method: "host/link", params: this.server.link });
    this.postActive();
    for (const message of this.awaitingLoad.splice(0)) this.post(message);
  }

  private async relay(method: string, params: object): Promise<unknown> {
    this.sync.sendState();
    const result: unknown = await this.server.request(method as keyof ClientRequests, params);
    if (OPENING_METHODS.includes(method)) this.sessions.watch(result as OpenedSession);
    if (method === "dsh/session/close") this.sessions.drop((params as SessionRef).sessionId);
    return result;
  }

  private postActive(): void {
    this.post({ method: "host/active", params: { active: this.sync.active } });
  }

  private post(message: object): void {
    if (!this.load || this.outbox.push({ jsonrpc: "2.0", ...message }) > 1) return;
    const send = (): void => {
      const messages = this.outbox.splice(0);
      void this.view?.webview.postMessage(messages);
    };
    setTimeout(send, this.view?.visible ? BATCH_MS : HIDDEN_BATCH_MS);
  }
}
