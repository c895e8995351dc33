// Serves `dsh/buffer/*`: the agent's edits, saves and reloads of open documents.

import * as vscode from "vscode";
import type {
  BufferEdit,
  BufferEditParams,
  BufferEditResult,
  BufferRef,
  BufferResult,
} from "../../chat/src/protocol";
import { applyBetweenKeys } from "./apply";
import { findDocument, toRange } from "./convert";
import type { DocumentSync } from "./document-sync";
import type { RecentChanges } from "./recent-changes";
import type { Server } from "./server";
import { waitUntil } from "./wait";

const STALE = "stale";
const RELOAD_WAIT_MS = 4000;

/** VS Code lets an extension change a read-only buffer, and then never saves it. */
function isReadOnly(document: vscode.TextDocument): boolean {
  const settings = vscode.workspace.getConfiguration("files", document);
  const folder = vscode.workspace.getWorkspaceFolder(document.uri);
  const matches = (setting: string): boolean =>
    Object.entries(settings.get<Record<string, boolean>>(setting, {})).some(([glob, enabled]) => {
      const patterns = folder ? [glob, new vscode.RelativePattern(folder, glob)] : [glob];
      return (
        enabled &&
        vscode.languages.match(
          patterns.map((pattern) => ({ pattern })),
          document,
        ) > 0
      );
    });
  return matches("readonlyInclude") && !matches("readonlyExclude");
}

/** VS Code can skip the save hooks only for the active tab. */
async function write(document: vscode.TextDocument): Promise<boolean> {
  if (document.isUntitled) return false;
  const input = vscode.window.tabGroups.activeTabGroup.activeTab?.input;
  if (input instanceof vscode.TabInputText && input.uri.toString() === document.uri.toString()) {
    await vscode.commands.executeCommand("workbench.action.files.saveWithoutFormatting");
    return !document.isDirty;
  }
  return document.save();
}

function fits(document: vscode.TextDocument, edit: BufferEdit): boolean {
  const range = toRange(edit.range);
  return document.validateRange(range).isEqual(range) && document.getText(range) === edit.oldText;
}

async function edit(
  { uri, version, edits, save }: BufferEditParams,
  sync: DocumentSync,
  recent: RecentChanges,
): Promise<BufferEditResult> {
  const document = findDocument(uri);
  const refuse = (reason: string): BufferEditResult => ({
    applied: false,
    version: document?.version ?? version,
    reason,
  });
  const place = (): BufferEdit[] | undefined => document && recent.follow(document, version, edits);
  const placed = place();
  if (!document || !placed) return refuse(STALE);
  if (!placed.every((each) => fits(document, each))) {
    sync.resend(document);
    return refuse(STALE);
  }
  if (isReadOnly(document))
    return refuse("The file is read-only in VS Code, by the setting files.readonlyInclude.");

  const wasClean = !document.isDirty;
  if (!(await applyBetweenKeys(document, place)))
    return refuse(document.version === version ? "VS Code refused the edit." : STALE);
  // Any other version holds the user's typing, which is not ours to save.
  const saved =
    save === "ifClean" && wasClean && document.version === version + 1 && (await write(document));
  return { applied: true, version: document.version, saved };
}

/** Runs `action` on a buffer that is still at `version`. The action returns why it failed. */
async function withBuffer(
  { uri, version }: BufferRef,
  action: (document: vscode.TextDocument) => Promise<string | undefined>,
): Promise<BufferResult> {
  const document = findDocument(uri);
  const reason = document?.version === version ? await action(document) : STALE;
  return { ok: reason === undefined, version: document?.version ?? version, reason };
}

async function save(document: vscode.TextDocument): Promise<string | undefined> {
  if (!document.isDirty || (await write(document))) return undefined;
  return document.isUntitled
    ? "The buffer has no file yet."
    : "VS Code did not save the file. It may be read-only, or newer on disk.";
}

/** The only command that reloads also discards typing, so this waits for VS Code's file watcher. */
async function reload(document: vscode.TextDocument): Promise<string | undefined> {
  if (document.isDirty) return "The buffer has unsaved changes.";
  const { workspace } = vscode;
  const { version } = document;
  const unify = (text: string): string => text.replace(/\r\n?/g, "\n");
  const onDisk = await workspace.decode(await workspace.fs.readFile(document.uri), {
    encoding: document.encoding,
  });
  const current = (): boolean => unify(document.getText()) === unify(onDisk);
  await waitUntil(
    () => document.version !== version || current(),
    workspace.onDidChangeTextDocument,
    RELOAD_WAIT_MS,
  );
  if (current()) return undefined;
  return document.version === version
    ? "VS Code has not noticed the change on disk. Run “File: Revert File” on it."
    : STALE;
}

export function serveBuffers(server: Server, sync: DocumentSync, recent: RecentChanges): void {
  const sendState = (): void => sync.sendState();
  server.serve("dsh/buffer/edit", (params) => edit(params, sync, recent).finally(sendState));
  server.serve("dsh/buffer/save", (params) => withBuffer(params, save).finally(sendState));
  server.serve("dsh/buffer/reload", (params) => withBuffer(params, reload).finally(sendState));
}
