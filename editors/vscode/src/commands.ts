import * as vscode from "vscode";
import { messageOf } from "../../chat/src/protocol";
import type { HostNotifications } from "../../chat/src/protocol/bridge";
import type { ChatView } from "./chat-view";
import { addToChat, inlinePrompt } from "./prompts";
import type { HunkRef, Review } from "./review";
import type { Server } from "./server";

/** A notification turns `[text](command:…)` into a button, and errors quote file names. */
function showError(error: unknown): void {
  void vscode.window.showErrorMessage(messageOf(error).replaceAll("](", "] ("));
}

export function registerCommands(
  context: vscode.ExtensionContext,
  server: Server,
  chat: ChatView,
  review: Review,
): void {
  const inChat = (action: HostNotifications["host/action"]["action"]) => () =>
    chat.tell("host/action", { action }, action !== "stop");
  const commands: Record<string, (...args: never[]) => unknown> = {
    focus: inChat("focus"),
    new: inChat("new"),
    history: inChat("history"),
    stop: inChat("stop"),
    key: inChat("key"),
    review: inChat("review"),
    prompt: (prompt: HostNotifications["host/prompt"]) => chat.tell("host/prompt", prompt, false),
    inlinePrompt: () => inlinePrompt(chat),
    addToChat: (_clicked: unknown, files: unknown) => addToChat(chat, files),
    keepHunk: (hunk: HunkRef = review.hunkHere()) => review.resolveHunk("keep", hunk),
    rejectHunk: (hunk: HunkRef = review.hunkHere()) => review.resolveHunk("reject", hunk),
    rejectHunkWithComment: async () => {
      const hunk = review.hunkHere();
      const comment = await vscode.window.showInputBox({
        title: "Tell dsh what is wrong with this change",
      });
      if (comment !== undefined) await review.resolveHunk("reject", hunk, comment);
    },
    keepFile: (uri?: vscode.Uri) => review.resolveFile("keep", uri),
    rejectFile: (uri?: vscode.Uri) => review.resolveFile("reject", uri),
    nextHunk: () => review.step(1),
    previousHunk: () => review.step(-1),
    showHunkDiff: ({ sessionId, uri, hunk }: HunkRef) => review.showDiff(sessionId, uri, hunk),
    showDiff: async (uri?: vscode.Uri) => {
      for (const file of review.changesTo(uri)) await review.showDiff(file.sessionId, file.uri);
    },
    restart: () => server.restart(),
    showLog: () => server.log.show(),
  };
  for (const [name, run] of Object.entries(commands)) {
    const guarded = async (...args: never[]): Promise<void> => {
      try {
        await run(...args);
      } catch (error) {
        showError(error);
      }
    };
    context.subscriptions.push(vscode.commands.registerCommand(`dsh.${name}`, guarded));
  }
}
