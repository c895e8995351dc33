import * as vscode from "vscode";
import { serveBuffers } from "./buffers";
import { ChatView } from "./chat-view";
import { registerCommands } from "./commands";
import { Diagnostics } from "./diagnostics";
import { DocumentSync } from "./document-sync";
import { markHunks } from "./hunk-marks";
import { serveLanguageFeatures } from "./language-features";
import { offerFixes } from "./prompts";
import { RecentChanges } from "./recent-changes";
import { Review } from "./review";
import { Server } from "./server";
import { Sessions } from "./sessions";
import { showStatus } from "./status";

let server: Server | undefined;

export function activate(context: vscode.ExtensionContext): void {
  const log = vscode.window.createOutputChannel("dsh");
  server = new Server(context, log);
  // First, so that a server that has just started gets the buffers before any request.
  const sync = new DocumentSync(context, server);
  const sessions = new Sessions(context, server);
  const review = new Review(context, server, sessions);
  const chat = new ChatView(context, server, sync, sessions, review);

  serveBuffers(server, sync, new RecentChanges(context));
  serveLanguageFeatures(server);
  new Diagnostics(context, server);
  markHunks(context, sessions, review);
  showStatus(context, server, sessions, chat);
  registerCommands(context, server, chat, review);
  context.subscriptions.push(log, offerFixes());
  if (sessions.reviewing.length > 0) server.startOnce();
}

export async function deactivate(): Promise<void> {
  await server?.stop();
}
