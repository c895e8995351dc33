import { existsSync } from "node:fs";
import { homedir } from "node:os";
import { isAbsolute } from "node:path";
import * as vscode from "vscode";

/** The server's command line. Both settings have machine scope, so a workspace cannot set them. */
export function serverCommand(context: vscode.ExtensionContext): { path: string; args: string[] } {
  const settings = vscode.workspace.getConfiguration("dsh.server");
  const chosen = settings
    .get("path", "")
    .trim()
    .replace(/^~(?=[\\/])/, homedir);
  const path =
    chosen || context.asAbsolutePath(process.platform === "win32" ? "bin/dsh.exe" : "bin/dsh");
  // A relative path could name a program in the workspace.
  if (!isAbsolute(path))
    throw new Error(`The setting dsh.server.path must be an absolute path, but it is "${path}".`);
  if (!existsSync(path)) {
    const remedy = chosen
      ? "Correct or clear the setting dsh.server.path."
      : "Install the extension again, or set dsh.server.path.";
    throw new Error(`There is no dsh server at ${path}. ${remedy}`);
  }
  return { path, args: settings.get<string[]>("args", []) };
}
