// Serves `dsh/editor/lsp` from VS Code's providers, with results in LSP's shapes.

import * as vscode from "vscode";
import type { EditorLspParams, EditorLspResult } from "../../chat/src/protocol";
import { fromRange } from "./convert";
import type { Server } from "./server";

type Feature = (uri: vscode.Uri, position: vscode.Position) => Promise<object | undefined>;

async function provided<T>(provider: string, ...args: unknown[]): Promise<T[]> {
  return (
    (await vscode.commands.executeCommand<T[] | undefined>(
      `vscode.execute${provider}Provider`,
      ...args,
    )) ?? []
  );
}

export function documentSymbols(uri: vscode.Uri): Promise<vscode.DocumentSymbol[]> {
  return provided("DocumentSymbol", uri);
}

function locations(provider: string): Feature {
  return async (uri, position) => {
    const found = await provided<vscode.Location | vscode.LocationLink>(provider, uri, position);
    if (found.length === 0) return undefined;
    return found.map((place) =>
      "targetUri" in place
        ? {
            uri: place.targetUri.toString(),
            range: fromRange(place.targetSelectionRange ?? place.targetRange),
          }
        : { uri: place.uri.toString(), range: fromRange(place.range) },
    );
  };
}

const hover: Feature = async (uri, position) => {
  const parts = (
    await provided<{ contents: vscode.MarkdownString[] }>("Hover", uri, position)
  ).flatMap(({ contents }) => contents);
  const value = parts.map((part) => part.value).join("\n\n");
  return value ? { contents: { kind: "markdown", value } } : undefined;
};

function outline({
  name,
  detail,
  kind,
  range,
  selectionRange,
  children,
}: vscode.DocumentSymbol): object {
  return {
    name,
    detail,
    kind: kind + 1,
    range: fromRange(range),
    selectionRange: fromRange(selectionRange),
    children: children.map(outline),
  };
}

const FEATURES = new Map<string, Feature>([
  ["textDocument/definition", locations("Definition")],
  ["textDocument/references", locations("Reference")],
  ["textDocument/implementation", locations("Implementation")],
  ["textDocument/hover", hover],
]);

async function answer({ method, uri, position }: EditorLspParams): Promise<EditorLspResult> {
  const document = await vscode.workspace.openTextDocument(vscode.Uri.parse(uri));
  const result = await FEATURES.get(method)?.(
    document.uri,
    new vscode.Position(position.line, position.character),
  );
  if (result) return { handled: true, result };
  // VS Code answers "nothing here" and "no server" alike, but a file with symbols has a server.
  const symbols = await documentSymbols(document.uri);
  return {
    handled: symbols.length > 0,
    result: method === "textDocument/documentSymbol" ? symbols.map(outline) : null,
  };
}

export function serveLanguageFeatures(server: Server): void {
  server.serve("dsh/editor/lsp", answer);
}
