// Shows the pending hunks in the editor: a tint, the removed text, and Keep and Reject.

import * as vscode from "vscode";
import type { Hunk } from "../../chat/src/protocol";
import { lastLine, linesOf, plural } from "../../chat/src/text";
import { toRange } from "./convert";
import { SYNCED_SCHEMES } from "./document-sync";
import { type HunkRef, hunksOf, type Review } from "./review";
import type { Sessions } from "./sessions";
import { throttled } from "./wait";

const GHOST_CHARS = 100;
const HOVER_LINES = 60;
/** Each lens and each old text costs the window work at every keystroke. */
const MARKED_HUNKS = 100;
const REFRESH_REST_MS = 300;

const color = (id: string): vscode.ThemeColor => new vscode.ThemeColor(id);

function tint(hunk: Hunk): vscode.Range {
  return new vscode.Range(hunk.range.start.line, 0, lastLine(hunk.range), 0);
}

/** The hunks in and around the editor's view. */
function nearby(refs: HunkRef[], editor: vscode.TextEditor): HunkRef[] {
  const top = editor.visibleRanges[0]?.start.line ?? 0;
  const above = refs.filter(({ hunk }) => lastLine(hunk.range) < top).length;
  const first = Math.max(0, Math.min(above - MARKED_HUNKS / 4, refs.length - MARKED_HUNKS));
  return refs
    .toSorted((a, b) => a.hunk.range.start.line - b.hunk.range.start.line)
    .slice(first, first + MARKED_HUNKS);
}

/** Extensions cannot draw lines between lines, so the old text trails the hunk's first line. */
function ghost(hunk: Hunk, document: vscode.TextDocument): vscode.DecorationOptions {
  const removed = linesOf(hunk.oldText);
  const first = removed.find((line) => line.trim() !== "")?.trim() ?? "";
  const contentText =
    first.slice(0, GHOST_CHARS) + (removed.length > 1 || first.length > GHOST_CHARS ? " …" : "");
  // An indented block has no fence that the text could close.
  const block = removed
    .slice(0, HOVER_LINES)
    .map((line) => `    ${line}\n`)
    .join("");
  return {
    range: document.lineAt(Math.min(hunk.range.start.line, document.lineCount - 1)).range,
    hoverMessage: new vscode.MarkdownString(
      `dsh removed ${plural(removed.length, "line")}:\n\n${block}`,
    ),
    renderOptions: { after: { contentText } },
  };
}

function lenses(ref: HunkRef): vscode.CodeLens[] {
  const { start } = toRange(ref.hunk.range);
  const removed = linesOf(ref.hunk.oldText).length;
  const detail = ref.hunk.note ?? (removed > 0 ? `${plural(removed, "line")} removed` : undefined);
  const actions = {
    "dsh.keepHunk": "$(check)\u00a0Keep",
    "dsh.rejectHunk": "$(discard)\u00a0Reject",
    "dsh.showHunkDiff": detail ? `Diff (${detail})` : "Diff",
  };
  return Object.entries(actions).map(
    ([command, title]) =>
      new vscode.CodeLens(new vscode.Range(start, start), { command, title, arguments: [ref] }),
  );
}

export function markHunks(
  context: vscode.ExtensionContext,
  sessions: Sessions,
  review: Review,
): void {
  const added = vscode.window.createTextEditorDecorationType({
    isWholeLine: true,
    borderColor: color("editorGutter.addedBackground"),
    borderStyle: "solid",
    borderWidth: "0 0 0 2px",
    backgroundColor: color("diffEditor.insertedLineBackground"),
    overviewRulerColor: color("editorOverviewRuler.addedForeground"),
    overviewRulerLane: vscode.OverviewRulerLane.Left,
  });
  const removed = vscode.window.createTextEditorDecorationType({
    after: {
      margin: "0 0 0 2em",
      color: color("descriptionForeground"),
      backgroundColor: color("diffEditor.removedLineBackground"),
      textDecoration: "line-through",
    },
  });

  const paint = (): void => {
    for (const editor of vscode.window.visibleTextEditors) {
      const { document } = editor;
      const files = review.changesTo(document.uri);
      // Until ranges for the newest text arrive, VS Code moves the old marks along.
      if (
        document.isDirty &&
        files.some(({ version }) => version != null && version < document.version)
      )
        continue;
      const refs = hunksOf(files);
      editor.setDecorations(
        added,
        refs.flatMap(({ hunk }) => (hunk.newText === "" ? [] : tint(hunk))),
      );
      editor.setDecorations(
        removed,
        nearby(refs, editor).flatMap(({ hunk }) =>
          hunk.oldText === "" ? [] : ghost(hunk, document),
        ),
      );
    }
  };

  const provideCodeLenses = (document: vscode.TextDocument): vscode.CodeLens[] => {
    const refs = hunksOf(review.changesTo(document.uri));
    const editors = vscode.window.visibleTextEditors.filter((each) => each.document === document);
    return [...new Set(editors.flatMap((editor) => nearby(refs, editor)))].flatMap(lenses);
  };

  const lensChanges = new vscode.EventEmitter<void>();
  const refresh = throttled(REFRESH_REST_MS, () => {
    paint();
    lensChanges.fire();
  });

  context.subscriptions.push(
    added,
    removed,
    sessions.onReview(refresh),
    vscode.window.onDidChangeVisibleTextEditors(refresh),
    vscode.window.onDidChangeTextEditorVisibleRanges(({ textEditor }) => {
      if (hunksOf(review.changesTo(textEditor.document.uri)).length > MARKED_HUNKS) refresh();
    }),
    vscode.languages.registerCodeLensProvider(
      SYNCED_SCHEMES.map((scheme) => ({ scheme })),
      { onDidChangeCodeLenses: lensChanges.event, provideCodeLenses },
    ),
  );
}
