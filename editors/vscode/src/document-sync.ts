import * as vscode from "vscode";
import type { ActiveEditor, EditorState } from "../../chat/src/protocol";
import { fromRange } from "./convert";
import { type Server, workspaceFolder } from "./server";

export const SYNCED_SCHEMES = ["file", "untitled"];
const SELECTION_DELAY_MS = 100;

export function isSynced(document: vscode.TextDocument): boolean {
  return SYNCED_SCHEMES.includes(document.uri.scheme);
}

/** Mirrors the open buffers to the server. Changes go out at once, so none is ever pending. */
export class DocumentSync {
  private readonly stateChanges = new vscode.EventEmitter<void>();
  readonly onState = this.stateChanges.event;
  private lastEditor: vscode.TextEditor | undefined;
  private sentState = "";
  private timer: NodeJS.Timeout | undefined;

  constructor(
    context: vscode.ExtensionContext,
    private readonly server: Server,
  ) {
    const { window, workspace } = vscode;
    const sendStateSoon = (): void => {
      clearTimeout(this.timer);
      this.timer = setTimeout(() => this.sendState(), SELECTION_DELAY_MS);
    };
    context.subscriptions.push(
      server.onLink(() => {
        this.sentState = "";
        for (const document of workspace.textDocuments) this.open(document);
        this.sendState();
      }),
      workspace.onDidOpenTextDocument((document) => {
        this.open(document);
        this.sendState();
      }),
      workspace.onDidChangeTextDocument((event) => this.change(event)),
      workspace.onDidSaveTextDocument((document) => this.announce("didSave", document)),
      workspace.onDidCloseTextDocument((document) => this.announce("didClose", document)),
      workspace.onDidChangeWorkspaceFolders(({ added, removed }) => {
        const event = { added: added.map(workspaceFolder), removed: removed.map(workspaceFolder) };
        server.notify("workspace/didChangeWorkspaceFolders", { event });
      }),
      window.onDidChangeActiveTextEditor(() => this.sendState()),
      window.onDidChangeVisibleTextEditors(sendStateSoon),
      window.onDidChangeTextEditorSelection(sendStateSoon),
    );
  }

  /** The editor that the user works in, also while the focus is in a panel. */
  get editor(): vscode.TextEditor | undefined {
    const { activeTextEditor, visibleTextEditors } = vscode.window;
    if (activeTextEditor && isSynced(activeTextEditor.document)) this.lastEditor = activeTextEditor;
    return visibleTextEditors.find((editor) => editor === this.lastEditor);
  }

  get active(): ActiveEditor | undefined {
    const { editor } = this;
    return (
      editor && { uri: editor.document.uri.toString(), selection: fromRange(editor.selection) }
    );
  }

  /** Sends the active file, the selection and the unsaved buffers, if any of them changed. */
  sendState(): void {
    if (this.server.link?.state !== "up") return;
    const unsaved = vscode.workspace.textDocuments.filter(
      (document) => document.isDirty && isSynced(document),
    );
    const state: EditorState = {
      active: this.active,
      dirty: unsaved.map(({ uri }) => uri.toString()),
    };
    const json = JSON.stringify(state);
    if (json === this.sentState) return;
    this.sentState = json;
    this.server.notify("dsh/editor/state", state);
    this.stateChanges.fire();
  }

  /** Sends a buffer's whole text again, for when the server's copy has drifted. */
  resend(document: vscode.TextDocument): void {
    this.announce("didClose", document);
    this.open(document);
    this.sentState = "";
  }

  private follows(document: vscode.TextDocument): boolean {
    return this.server.link?.state === "up" && isSynced(document);
  }

  private open(document: vscode.TextDocument): void {
    if (!this.follows(document)) return;
    const { uri, languageId, version } = document;
    this.server.notify("textDocument/didOpen", {
      textDocument: { uri: uri.toString(), languageId, version, text: document.getText() },
    });
  }

  private change({ document, contentChanges }: vscode.TextDocumentChangeEvent): void {
    if (!this.follows(document)) return;
    // An event without changes means that the buffer became dirty or clean.
    if (contentChanges.length === 0) return this.sendState();
    this.server.notify("textDocument/didChange", {
      textDocument: { uri: document.uri.toString(), version: document.version },
      contentChanges: contentChanges.map(({ range, text }) => ({ range: fromRange(range), text })),
    });
  }

  private announce(event: "didSave" | "didClose", document: vscode.TextDocument): void {
    if (!this.follows(document)) return;
    this.server.notify(`textDocument/${event}`, { textDocument: { uri: document.uri.toString() } });
    this.sendState();
  }
}
