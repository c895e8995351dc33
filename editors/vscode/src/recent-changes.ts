import * as vscode from "vscode";
import type { BufferEdit } from "../../chat/src/protocol";

const VERSIONS_KEPT = 500;

/** The lines that a change replaced, and how far it moved those below. */
interface LineChange {
  first: number;
  last: number;
  shift: number;
}

interface History {
  version: number;
  steps: { from: number; changes: LineChange[] }[];
}

function lineChange({ range, text }: vscode.TextDocumentContentChangeEvent): LineChange {
  const [first, last] = [range.start.line, range.end.line];
  return { first, last, shift: (text.match(/\r\n?|\n/g)?.length ?? 0) - (last - first) };
}

/** The edit after these changes, unless one of them touched its lines. */
function moved(edit: BufferEdit, changes: LineChange[]): BufferEdit | undefined {
  const { start, end } = structuredClone(edit.range);
  for (const { first, last, shift } of changes) {
    if (first > end.line) continue;
    if (last >= start.line) return undefined;
    start.line += shift;
    end.line += shift;
  }
  return { ...edit, range: { start, end } };
}

/** Remembers where each buffer was last changed, so that an edit can follow the typing. */
export class RecentChanges {
  private readonly histories = new WeakMap<vscode.TextDocument, History>();

  constructor(context: vscode.ExtensionContext) {
    const begin = (document: vscode.TextDocument): void =>
      void this.histories.set(document, { version: document.version, steps: [] });
    vscode.workspace.textDocuments.forEach(begin);
    context.subscriptions.push(
      vscode.workspace.onDidOpenTextDocument(begin),
      vscode.workspace.onDidChangeTextDocument((event) => this.record(event)),
    );
  }

  /** Edits made for an older version, in today's positions. Undefined if their lines changed. */
  follow(
    document: vscode.TextDocument,
    version: number,
    edits: BufferEdit[],
  ): BufferEdit[] | undefined {
    if (document.version === version) return edits;
    const steps = this.histories.get(document)?.steps ?? [];
    const first = steps.findIndex((step) => step.from === version);
    if (first < 0) return undefined;
    const changes = steps.slice(first).flatMap((step) => step.changes);
    const followed = edits.map((edit) => moved(edit, changes));
    return followed.every((edit) => edit !== undefined) ? followed : undefined;
  }

  private record({ document, contentChanges }: vscode.TextDocumentChangeEvent): void {
    const history = this.histories.get(document);
    if (!history || history.version === document.version) return;
    history.steps.push({ from: history.version, changes: contentChanges.map(lineChange) });
    history.version = document.version;
    if (history.steps.length > VERSIONS_KEPT) history.steps.shift();
  }
}
