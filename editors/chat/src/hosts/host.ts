import type { ReadonlySignal } from "@preact/signals";
import type { ActiveEditor } from "../protocol";
import type { HostRequests, Link, SavedChat } from "../protocol/bridge";
import type { Channel } from "./channel";

/** What the chat needs from the place that it runs in. */
export interface Host {
  channel: Channel;
  link: ReadonlySignal<Link>;
  saved?: SavedChat;
  save(state: SavedChat): void;
  reconnect(): void;
  openUrl(url: string): void;
  /** Absent in a browser, where the controls that need it are left out. */
  editor?: Editor;
}

export interface Editor {
  active: ReadonlySignal<ActiveEditor | undefined>;
  openFile(params: HostRequests["host/openFile"]["params"]): void;
  showDiff(sessionId: string, uri: string): void;
  insert(text: string): void;
  showLog(): void;
}
