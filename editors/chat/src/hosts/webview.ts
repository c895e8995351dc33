// The entry point in VS Code: the extension relays the protocol and lends the editor.

import { signal } from "@preact/signals";
import type { ActiveEditor } from "../protocol";
import type { HostRequests, Link } from "../protocol/bridge";
import { mount } from "../ui/app";
import { Channel, type Incoming } from "./channel";

declare function acquireVsCodeApi(): { postMessage(message: unknown): void };

const vscode = acquireVsCodeApi();
const channel = new Channel((message) => vscode.postMessage(message));
const link = signal<Link>({ state: "connecting" });
const active = signal<ActiveEditor | undefined>(undefined);

function tell<M extends keyof HostRequests>(method: M, params: HostRequests[M]["params"]): void {
  channel.request(method, params).catch((error: unknown) => chat.report(error));
}

// Messages come in batches, but each gets a task of its own, as from a socket: what awaits a
// response must run before the next message. Timers would do that too, but slowly while hidden.
const tasks = new MessageChannel();
tasks.port2.onmessage = ({ data }: MessageEvent<Incoming>) => channel.receive(data);
addEventListener("message", ({ origin: sender, data }: MessageEvent<Incoming[]>) => {
  if (sender !== origin) return;
  for (const message of data) tasks.port1.postMessage(message);
});
channel.on("host/link", (state) => (link.value = state));
channel.on("host/active", (params) => (active.value = params.active));

const { saved } = await channel.request("host/ready", {});
const chat = mount({
  channel,
  link,
  saved,
  save: (state) => tell("host/save", state),
  reconnect: () => tell("host/reconnect", {}),
  openUrl: (url) => tell("host/openUrl", { url }),
  editor: {
    active,
    openFile: (params) => tell("host/openFile", params),
    showDiff: (sessionId, uri) => tell("host/showDiff", { sessionId, uri }),
    insert: (text) => tell("host/insert", { text }),
    showLog: () => tell("host/showLog", {}),
  },
});

channel.on("host/show", ({ sessionId }) => chat.attempt(chat.open(sessionId)));
channel.on("host/attach", ({ attachments }) =>
  chat.withSession((session) => {
    session.draft.attach(attachments);
    chat.focusComposer();
  }),
);
channel.on("host/prompt", ({ text, attachments }) =>
  chat.withSession((session) => chat.attempt(session.send({ text, attachments, images: [] }))),
);
channel.on("host/action", ({ action }) =>
  chat.withSession((session) => {
    const actions = {
      focus: () => chat.focusComposer(),
      new: () => chat.attempt(chat.startNew()),
      history: () => (chat.browsing.value = true),
      stop: () => chat.attempt(session.stop()),
      key: () => chat.attempt(chat.askForKey()),
      review: () => (session.reviewing.value = true),
    };
    actions[action]();
  }),
);
