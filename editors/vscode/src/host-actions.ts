// What the chat may ask of the editor.

import { isAbsolute, join } from "node:path";
import * as vscode from "vscode";
import type { HostRequests } from "../../chat/src/protocol/bridge";
import { webUrl } from "../../chat/src/text";

export async function openFile({
  target,
  cwd = "",
  line,
}: HostRequests["host/openFile"]["params"]): Promise<void> {
  const uri = /^(file|untitled):/.test(target)
    ? vscode.Uri.parse(target)
    : vscode.Uri.file(isAbsolute(target) ? target : join(cwd, target));
  if (uri.scheme === "file") {
    const stat = await vscode.workspace.fs.stat(uri).then(undefined, () => {
      throw new Error(`There is no file at ${uri.fsPath}.`);
    });
    if (stat.type & vscode.FileType.Directory)
      return vscode.commands.executeCommand("revealInExplorer", uri);
  }
  const selection = line ? new vscode.Range(line - 1, 0, line - 1, 0) : undefined;
  await vscode.commands.executeCommand("vscode.open", uri, { selection });
}

export async function openUrl(url: string): Promise<void> {
  if (!webUrl(url)) return;
  // VS Code in a browser sends a loopback link through its proxy, which loses the token of `/web`.
  if (vscode.env.uiKind === vscode.UIKind.Web && url.startsWith("http://127.0.0.1:")) {
    const copy = await vscode.window.showInformationMessage(
      "Open this link in a browser on the machine where dsh runs.",
      "Copy Link",
    );
    if (copy) await vscode.env.clipboard.writeText(url);
  } else {
    await vscode.env.openExternal(vscode.Uri.parse(url));
  }
}

export async function insert(editor: vscode.TextEditor | undefined, text: string): Promise<void> {
  if (!editor) throw new Error("Open a file and place the cursor where the code should go.");
  await editor.edit((builder) => builder.replace(editor.selection, text));
}
