import * as vscode from "vscode";
import type { Hunk, ResolveParams, ReviewAction } from "../../chat/src/protocol";
import { baseName, lastLine } from "../../chat/src/text";
import { normalize, toRange } from "./convert";
import type { Server } from "./server";
import type { ChangedFile, Sessions } from "./sessions";

const ORIGINAL_SCHEME = "dsh-original";

export interface HunkRef {
  sessionId: string;
  uri: string;
  hunk: Hunk;
}

/** The file without one session's pending hunks; without a session, an empty document. */
function originalUri(uri: string, sessionId?: string): vscode.Uri {
  const query = sessionId
    ? Buffer.from(JSON.stringify({ sessionId, uri })).toString("base64url")
    : "";
  return vscode.Uri.from({ scheme: ORIGINAL_SCHEME, path: vscode.Uri.parse(uri).path, query });
}

/** Keeps, rejects, visits and compares the pending hunks. The server works them out. */
export class Review {
  private contextKeys = "";

  constructor(
    context: vscode.ExtensionContext,
    private readonly server: Server,
    private readonly sessions: Sessions,
  ) {
    const originals = new vscode.EventEmitter<vscode.Uri>();
    context.subscriptions.push(
      vscode.workspace.registerTextDocumentContentProvider(ORIGINAL_SCHEME, {
        onDidChange: originals.event,
        provideTextDocumentContent: (uri) => this.original(uri),
      }),
      sessions.onReview(() => {
        this.setContext();
        if (server.link?.state !== "up") return;
        for (const { uri } of vscode.workspace.textDocuments)
          if (uri.scheme === ORIGINAL_SCHEME) originals.fire(uri);
      }),
      vscode.window.onDidChangeActiveTextEditor(() => this.setContext()),
    );
  }

  /** Default: the active editor's file. */
  changesTo(uri = vscode.window.activeTextEditor?.document.uri): ChangedFile[] {
    return this.sessions.changedFiles.filter((file) => file.uri === uri?.toString());
  }

  /** The hunk under the cursor. */
  hunkHere(): HunkRef {
    const line = vscode.window.activeTextEditor?.selection.active.line ?? -1;
    const found = hunksOf(this.changesTo()).find(
      ({ hunk }) => hunk.range.start.line <= line && line <= lastLine(hunk.range),
    );
    if (!found)
      throw new Error("Put the cursor in a change first. “dsh: Next Change” goes to one.");
    return found;
  }

  async resolveHunk(
    action: ReviewAction,
    { sessionId, hunk }: HunkRef,
    comment?: string,
  ): Promise<void> {
    await this.resolve({ sessionId, action, hunkIds: [hunk.id], comment });
  }

  async resolveFile(action: ReviewAction, file?: vscode.Uri): Promise<void> {
    for (const { sessionId, uri } of this.changesTo(file))
      await this.resolve({ sessionId, action, uri });
  }

  /** Moves to the next or previous hunk, across files and around the end. */
  async step(direction: 1 | -1): Promise<void> {
    const editor = vscode.window.activeTextEditor;
    const order = (uri: string, line: number, other: HunkRef): number =>
      uri.localeCompare(other.uri) || line - other.hunk.range.start.line;
    const hunks = hunksOf(
      this.sessions.changedFiles.filter((file) => file.status !== "deleted"),
    ).sort((a, b) => direction * order(a.uri, a.hunk.range.start.line, b));
    const ahead =
      editor &&
      hunks.find(
        (other) =>
          direction * order(editor.document.uri.toString(), editor.selection.active.line, other) <
          0,
      );
    const target = ahead ?? hunks[0];
    if (!target) return;
    const { start } = toRange(target.hunk.range);
    await vscode.window.showTextDocument(vscode.Uri.parse(target.uri), {
      selection: new vscode.Range(start, start),
    });
  }

  async showDiff(sessionId: string, uri: string, hunk?: Hunk): Promise<void> {
    const file = vscode.Uri.parse(uri);
    const deleted = this.changesTo(file).some(({ status }) => status === "deleted");
    const start = hunk && toRange(hunk.range).start;
    await vscode.commands.executeCommand(
      "vscode.diff",
      originalUri(normalize(uri), sessionId),
      deleted ? originalUri(uri) : file,
      `${baseName(file.path)} (dsh changes)`,
      { selection: start && new vscode.Range(start, start) },
    );
  }

  private async resolve(params: ResolveParams): Promise<void> {
    const { problems } = await this.server.request("dsh/review/resolve", params);
    if (problems.length > 0) throw new Error(problems.join(" "));
  }

  private async original({ query }: vscode.Uri): Promise<string> {
    if (!query) return "";
    const params = JSON.parse(Buffer.from(query, "base64url").toString()) as {
      sessionId: string;
      uri: string;
    };
    return (await this.server.request("dsh/review/original", params)).text;
  }

  private setContext(): void {
    const files = this.sessions.changedFiles.map(({ uri }) => vscode.Uri.parse(uri));
    const keys = {
      "dsh.hasChanges": files.length > 0,
      "dsh.fileHasChanges": this.changesTo().length > 0,
      "dsh.changedPaths": files.flatMap(({ path, fsPath }) => [path, fsPath]),
    };
    // Hunks move with every keystroke, and new keys make VS Code rebuild its menus.
    if (JSON.stringify(keys) === this.contextKeys) return;
    this.contextKeys = JSON.stringify(keys);
    for (const [key, value] of Object.entries(keys))
      void vscode.commands.executeCommand("setContext", key, value);
  }
}

export function hunksOf(files: ChangedFile[]): HunkRef[] {
  return files.flatMap(({ sessionId, uri, hunks }) =>
    hunks.map((hunk) => ({ sessionId, uri, hunk })),
  );
}
