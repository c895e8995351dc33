// Lands an edit while the user types. The window refuses one that a key has overtaken on its way
// from the extension host, so the time from a key to the next try must be short.

import * as vscode from "vscode";
import type { BufferEdit } from "../../chat/src/protocol";
import { toRange } from "./convert";

/** After this the server decides, as the turn may have been stopped. */
const RETRY_MS = 2000;
/** More would only queue up before a window that is behind. */
const TRIES_AT_ONCE = 2;

/**
 * VS Code rewrites a plain edit to the active editor in the background and forgets its version
 * meanwhile, so that a keystroke can displace it. An edit with metadata skips that step.
 */
const AS_GIVEN = { label: "dsh", needsConfirmation: false };

function applyToBuffer(document: vscode.TextDocument, edits: BufferEdit[]): Thenable<boolean> {
  const change = new vscode.WorkspaceEdit();
  for (const { range, newText } of edits)
    change.replace(document.uri, toRange(range), newText, AS_GIVEN);
  return vscode.workspace.applyEdit(change);
}

/** The window does this in one step. It also reports success when the editor is read-only. */
async function applyInEditor(editor: vscode.TextEditor, edits: BufferEdit[]): Promise<boolean> {
  const { version } = editor.document;
  const accepted = await editor.edit((builder) => {
    for (const { range, newText } of edits) builder.replace(toRange(range), newText);
  });
  return accepted && editor.document.version > version;
}

/**
 * Tries at once, and again at each key without waiting for the last refusal. No two tries can
 * land: each holds for one version, and `place` gives nothing once the edit's lines have changed.
 */
export async function applyBetweenKeys(
  document: vscode.TextDocument,
  place: () => BufferEdit[] | undefined,
): Promise<boolean> {
  const deadline = Date.now() + RETRY_MS;
  const tries: Thenable<boolean>[] = [];
  let [tried, answered] = [-1, 0];
  const attempt = (): void => {
    const mayTry = tries.length - answered < TRIES_AT_ONCE && Date.now() < deadline;
    const edits = mayTry && document.version !== tried && place();
    if (!edits) return;
    const editor = vscode.window.activeTextEditor;
    const isTyping = tries.length > 0 && editor?.document === document;
    tried = document.version;
    const outcome = isTyping ? applyInEditor(editor, edits) : applyToBuffer(document, edits);
    tries.push(outcome.then(undefined, () => false));
  };
  const listener = vscode.workspace.onDidChangeTextDocument(attempt);
  attempt();
  let landed = false;
  // The list grows meanwhile.
  for (const outcome of tries) {
    landed = (await outcome) || landed;
    answered++;
    if (!landed) attempt();
  }
  listener.dispose();
  return landed;
}
