// Serves `dsh/editor/diagnostics`. VS Code does not say which version of a buffer a diagnostic
// describes, so freshness is inferred from the order of changes and reports.

import { setTimeout as sleep } from "node:timers/promises";
import * as vscode from "vscode";
import type { Diagnostic, DiagnosticsParams, DiagnosticsResult } from "../../chat/src/protocol";
import { findDocument, fromRange } from "./convert";
import { documentSymbols } from "./language-features";
import type { Server } from "./server";
import { waitUntil } from "./wait";

/** A change that drew no report in this time is taken to have changed no diagnostics. */
const REPORT_WINDOW_MS = 5000;
/** Servers often report syntax first and types a moment later. */
const SETTLE_MS = 200;
const PROSE = ["plaintext", "markdown"];

/** The reports to await after a change: two, if the first might describe the change before. */
interface Awaited {
  since: number;
  reports: number;
}

function convert([uri, diagnostics]: [vscode.Uri, vscode.Diagnostic[]]): Diagnostic[] {
  return diagnostics.map(({ range, severity, message, source }) => ({
    uri: uri.toString(),
    range: fromRange(range),
    severity: severity + 1,
    message,
    source,
  }));
}

export class Diagnostics {
  private readonly awaited = new WeakMap<vscode.TextDocument, Awaited>();
  private readonly reportingLanguages = new Set<string>();

  constructor(context: vscode.ExtensionContext, server: Server) {
    server.serve("dsh/editor/diagnostics", (params) => this.answer(params));
    context.subscriptions.push(
      vscode.workspace.onDidChangeTextDocument(({ document, contentChanges }) => {
        if (contentChanges.length === 0) return;
        this.awaited.set(document, {
          since: Date.now(),
          reports: this.isInDoubt(document) ? 2 : 1,
        });
      }),
      vscode.languages.onDidChangeDiagnostics(({ uris }) => {
        const reported = new Set(uris.map(String));
        for (const document of vscode.workspace.textDocuments) {
          if (reported.has(document.uri.toString())) this.noteReport(document);
        }
      }),
    );
  }

  private noteReport(document: vscode.TextDocument): void {
    this.reportingLanguages.add(document.languageId);
    const { since = 0, reports = 0 } = this.awaited.get(document) ?? {};
    this.awaited.set(document, { since, reports: Math.max(0, reports - 1) });
  }

  private isFresh(document: vscode.TextDocument): boolean {
    return this.awaited.get(document)?.reports === 0;
  }

  private isInDoubt(document: vscode.TextDocument): boolean {
    const awaited = this.awaited.get(document);
    return (
      awaited !== undefined && awaited.reports > 0 && Date.now() - awaited.since < REPORT_WINDOW_MS
    );
  }

  /** An edit to a file that nothing checks should not wait. */
  private async isChecked(document: vscode.TextDocument): Promise<boolean> {
    if (this.reportingLanguages.has(document.languageId)) return true;
    return !PROSE.includes(document.languageId) && (await documentSymbols(document.uri)).length > 0;
  }

  private async awaitReport(document: vscode.TextDocument, waitMs: number): Promise<void> {
    const reported = waitUntil(
      () => this.isFresh(document),
      vscode.languages.onDidChangeDiagnostics,
      waitMs,
    );
    const unchecked = this.isChecked(document).then(
      (checked) => checked && reported,
      () => false,
    );
    if (await Promise.race([reported, unchecked])) await sleep(SETTLE_MS);
  }

  private async answer({ uri, version, waitMs }: DiagnosticsParams): Promise<DiagnosticsResult> {
    if (uri == null)
      return { fresh: false, diagnostics: vscode.languages.getDiagnostics().flatMap(convert) };
    const document = findDocument(uri);
    if (document && this.isInDoubt(document)) await this.awaitReport(document, waitMs);
    if (
      document &&
      (this.isInDoubt(document) || (version != null && version !== document.version))
    ) {
      return { fresh: false, diagnostics: [] };
    }
    const target = vscode.Uri.parse(uri);
    return {
      fresh: document !== undefined && this.isFresh(document),
      diagnostics: convert([target, vscode.languages.getDiagnostics(target)]),
    };
  }
}
