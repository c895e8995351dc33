// The status bar item, the view's badge, and notifications for a chat that is out of sight.

import * as vscode from "vscode";
import { plural } from "../../chat/src/text";
import type { ChatView } from "./chat-view";
import type { Server } from "./server";
import type { Sessions, WatchedSession } from "./sessions";

interface Status {
  text: string;
  tooltip: string;
  command?: string;
  alarm?: "error" | "warning";
}

function statusOf({ link }: Server, { all, changedFiles }: Sessions): Status {
  if (link?.state === "down")
    return { text: "$(error) dsh", tooltip: link.message, alarm: "error" };
  if (all.some(({ asking }) => asking.size > 0))
    return { text: "$(bell-dot) dsh needs an answer", tooltip: "Open the chat", alarm: "warning" };
  if (all.some(({ running }) => running))
    return { text: "$(loading~spin) dsh", tooltip: "dsh is working" };
  if (changedFiles.length === 0) return { text: "$(comment) dsh", tooltip: "Open the chat" };
  return {
    text: `$(diff) dsh: ${plural(changedFiles.length, "file")} to review`,
    tooltip: "Show the changed files",
    command: "dsh.review",
  };
}

/** The wording is fixed: VS Code would turn a link in the model's text into a command. */
async function notify(chat: ChatView, { id, asking, lastEnd }: WatchedSession): Promise<void> {
  const wanted = vscode.workspace.getConfiguration("dsh").get<boolean>("notifications");
  if (!wanted || chat.isShowing(id) || (asking.size === 0 && lastEnd === "aborted")) return;
  const ending =
    lastEnd === "completed" ? "dsh has finished." : "dsh stopped before it had finished.";
  const choice = await vscode.window.showInformationMessage(
    asking.size > 0 ? "dsh needs your answer." : ending,
    "Open Chat",
  );
  if (choice) await chat.tell("host/show", { sessionId: id }, true);
}

export function showStatus(
  context: vscode.ExtensionContext,
  server: Server,
  sessions: Sessions,
  chat: ChatView,
): void {
  const item = vscode.window.createStatusBarItem("status", vscode.StatusBarAlignment.Right);
  item.name = "dsh";
  const update = (): void => {
    chat.showWaiting(sessions.all.filter(({ asking }) => asking.size > 0).length);
    const { text, tooltip, command = "dsh.focus", alarm } = statusOf(server, sessions);
    if (text === item.text && tooltip === item.tooltip) return;
    Object.assign(item, { text, tooltip, command });
    item.backgroundColor = alarm && new vscode.ThemeColor(`statusBarItem.${alarm}Background`);
  };
  update();
  item.show();
  context.subscriptions.push(
    item,
    server.onLink(update),
    sessions.onActivity(update),
    sessions.onReview(update),
    sessions.onAttention((session) => notify(chat, session)),
  );
}
