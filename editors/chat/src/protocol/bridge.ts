// What the VS Code extension and its webview say to each other, beside the `dsh/*` traffic.

import type { ActiveEditor, Attachment, Empty } from ".";

/** The state of the connection to the server. */
export type Link =
  | { state: "connecting" }
  | { state: "up" }
  /** `remedy` labels the button that tries again. */
  | { state: "down"; message: string; remedy: string };

/** What the chat remembers across reloads. */
export interface SavedChat {
  version: 1;
  tabs: { sessionId: string; draft: string }[];
  current?: string;
  history: string[];
}

interface Command<Params> {
  params: Params;
  result: unknown;
}

export interface HostRequests {
  "host/ready": { params: Empty; result: { saved?: SavedChat } };
  "host/save": Command<SavedChat>;
  "host/reconnect": Command<Empty>;
  "host/showLog": Command<Empty>;
  "host/openUrl": Command<{ url: string }>;
  /** `target` is a URI, or a path relative to `cwd`. Lines count from 1. */
  "host/openFile": Command<{ target: string; cwd?: string; line?: number }>;
  "host/showDiff": Command<{ sessionId: string; uri: string }>;
  "host/insert": Command<{ text: string }>;
}

export interface HostNotifications {
  "host/link": Link;
  "host/active": { active?: ActiveEditor };
  "host/attach": { attachments: Attachment[] };
  "host/prompt": { text: string; attachments: Attachment[] };
  "host/show": { sessionId: string };
  "host/action": { action: "focus" | "new" | "history" | "stop" | "key" | "review" };
}
