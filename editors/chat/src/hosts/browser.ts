// The entry point in a browser: the protocol runs over a WebSocket to the page's own server.

import { effect, signal } from "@preact/signals";
import { checkVersion, messageOf, offer } from "../protocol";
import type { Link, SavedChat } from "../protocol/bridge";
import { mount } from "../ui/app";
import { Channel, type Incoming } from "./channel";

const TOKEN_KEY = "dsh.token";
const CHAT_KEY = "dsh.chat";
const LOST =
  "The connection to dsh was lost. If dsh has restarted, open the new link that it printed.";
const REFUSED =
  "dsh is not running here, or this link's token is wrong. Open the link that dsh printed.";

const fragment = new URLSearchParams(location.hash.slice(1));
const token = fragment.get("token") ?? localStorage.getItem(TOKEN_KEY) ?? "";
const link = signal<Link>({ state: "connecting" });
let socket: WebSocket | undefined;

const channel = new Channel((message) => {
  if (socket?.readyState !== WebSocket.OPEN) throw new Error(LOST);
  socket.send(JSON.stringify(message));
});

function fail(message: string): void {
  link.value = { state: "down", message, remedy: "Reconnect" };
}

async function shakeHands(): Promise<void> {
  const capabilities = offer({ approvals: true });
  checkVersion(
    await channel.request("initialize", { capabilities, clientInfo: { name: "dsh-browser" } }),
  );
  channel.notify("initialized", {});
  localStorage.setItem(TOKEN_KEY, token);
  link.value = { state: "up" };
}

function connect(): void {
  link.value = { state: "connecting" };
  socket?.close();
  const own = (socket = new WebSocket(
    `ws://${location.host}/rpc?token=${encodeURIComponent(token)}`,
  ));
  own.onopen = () => void shakeHands().catch((error: unknown) => fail(messageOf(error)));
  own.onmessage = (event: MessageEvent<string>) =>
    channel.receive(JSON.parse(event.data) as Incoming);
  own.onclose = () => {
    if (socket !== own) return;
    fail(link.value.state === "up" ? LOST : REFUSED);
    channel.abandonRequests(LOST);
  };
}

/** This tab's own state, turned to the session that the address names. */
function savedChat(): SavedChat {
  const stored = JSON.parse(sessionStorage.getItem(CHAT_KEY) ?? "null") as SavedChat | null;
  const saved: SavedChat = stored?.version === 1 ? stored : { version: 1, tabs: [], history: [] };
  const sessionId = fragment.get("session");
  if (!sessionId) return saved;
  if (!saved.tabs.some((tab) => tab.sessionId === sessionId))
    saved.tabs.push({ sessionId, draft: "" });
  return { ...saved, current: sessionId };
}

const chat = mount({
  channel,
  link,
  saved: savedChat(),
  save: (state) => sessionStorage.setItem(CHAT_KEY, JSON.stringify(state)),
  reconnect: connect,
  openUrl: (url) => void open(url, "_blank", "noopener"),
});

// The address names the session and drops the token, so that it is safe to copy or show.
effect(() => {
  const session = chat.current.value;
  if (link.value.state !== "up" || !session) return;
  history.replaceState(null, "", `#session=${encodeURIComponent(session.id)}`);
  const mark = session.transcript.pending.value ? "● " : "";
  document.title = `${mark}${session.title.value} · dsh`;
});
addEventListener("hashchange", () => location.reload());
connect();
