// Between VS Code's classes and the protocol's plain data.

import * as vscode from "vscode";
import type { Range } from "../../chat/src/protocol";

export function toRange({ start, end }: Range): vscode.Range {
  return new vscode.Range(start.line, start.character, end.line, end.character);
}

export function fromRange({ start, end }: vscode.Range): Range {
  return {
    start: { line: start.line, character: start.character },
    end: { line: end.line, character: end.character },
  };
}

/** A URI in VS Code's own spelling, fit to compare with `Uri.toString()`. */
export function normalize(uri: string): string {
  return vscode.Uri.parse(uri).toString();
}

export function findDocument(uri: string): vscode.TextDocument | undefined {
  const wanted = normalize(uri);
  return vscode.workspace.textDocuments.find((document) => document.uri.toString() === wanted);
}
