// Ways to reach the agent from the code: an inline prompt, "add to chat" and "fix with dsh".

import * as vscode from "vscode";
import type { Attachment } from "../../chat/src/protocol";
import { attachmentLabel } from "../../chat/src/text";
import type { ChatView } from "./chat-view";
import { fromRange } from "./convert";
import { isSynced, SYNCED_SCHEMES } from "./document-sync";

function wholeLines(document: vscode.TextDocument, { start, end }: vscode.Range): Attachment {
  const range = document.lineAt(start.line).range.union(document.lineAt(end.line).range);
  return { uri: document.uri.toString(), range: fromRange(range) };
}

function activeEditor(): vscode.TextEditor {
  const editor = vscode.window.activeTextEditor;
  if (!editor || !isSynced(editor.document)) throw new Error("Open a file first.");
  return editor;
}

function selected({ document, selection }: vscode.TextEditor): Attachment {
  return {
    uri: document.uri.toString(),
    range: selection.isEmpty ? undefined : fromRange(selection),
  };
}

export async function inlinePrompt(chat: ChatView): Promise<void> {
  const editor = activeEditor();
  const attachment = editor.selection.isEmpty
    ? wholeLines(editor.document, editor.selection)
    : selected(editor);
  const text = await vscode.window.showInputBox({
    title: `Ask dsh about ${attachmentLabel(attachment)}`,
    placeHolder: "Describe a change, or ask a question",
    ignoreFocusOut: true,
  });
  if (text?.trim()) await chat.tell("host/prompt", { text, attachments: [attachment] }, false);
}

/** The explorer passes its selected files; anywhere else means the editor's selection. */
export async function addToChat(chat: ChatView, files: unknown): Promise<void> {
  const attachments = Array.isArray(files)
    ? files.map((uri) => ({ uri: String(uri) }))
    : [selected(activeEditor())];
  await chat.tell("host/attach", { attachments }, true);
}

export function offerFixes(): vscode.Disposable {
  const kind = vscode.CodeActionKind.QuickFix;
  const provideCodeActions: vscode.CodeActionProvider["provideCodeActions"] = (
    document,
    _range,
    { diagnostics },
  ) => {
    const problems = diagnostics.filter(
      ({ severity }) => severity <= vscode.DiagnosticSeverity.Warning,
    );
    if (problems.length === 0) return [];
    const list = problems.map(
      ({ range, message, source }) =>
        `- Line ${range.start.line + 1}: ${message}${source ? ` (${source})` : ""}`,
    );
    const prompt = {
      text: `Fix this in ${vscode.workspace.asRelativePath(document.uri)}:\n${list.join("\n")}`,
      attachments: [
        wholeLines(
          document,
          problems.map(({ range }) => range).reduce((all, range) => all.union(range)),
        ),
      ],
    };
    const action = new vscode.CodeAction("Fix with dsh", kind);
    action.diagnostics = problems;
    action.command = { title: action.title, command: "dsh.prompt", arguments: [prompt] };
    return [action];
  };
  return vscode.languages.registerCodeActionsProvider(
    SYNCED_SCHEMES.map((scheme) => ({ scheme })),
    { provideCodeActions },
    { providedCodeActionKinds: [kind] },
  );
}
