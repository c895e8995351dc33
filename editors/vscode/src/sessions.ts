import * as vscode from "vscode";
import {
  awaitsAnswer,
  type EventBatch,
  type OpenedSession,
  type Protocol,
  type ReviewFile,
  type TurnEndReason,
} from "../../chat/src/protocol";
import { PendingChanges } from "../../chat/src/protocol/pending-changes";
import { normalize } from "./convert";
import type { Server } from "./server";

const REVIEWING_KEY = "reviewing.v1";

export interface WatchedSession {
  id: string;
  running: boolean;
  /** The ids of the nodes that await an answer. */
  asking: Set<string>;
  lastEnd?: TurnEndReason["kind"];
  changes: PendingChanges;
}

export interface ChangedFile extends ReviewFile {
  sessionId: string;
}

/** What the editor shows of the sessions that the chat has open: activity and pending hunks. */
export class Sessions {
  private readonly watched = new Map<string, WatchedSession>();
  private readonly activity = new vscode.EventEmitter<void>();
  private readonly review = new vscode.EventEmitter<void>();
  private readonly attention = new vscode.EventEmitter<WatchedSession>();
  readonly onActivity = this.activity.event;
  readonly onReview = this.review.event;
  /** A session has finished its work, or has begun to wait for an answer. */
  readonly onAttention = this.attention.event;
  changedFiles: ChangedFile[] = [];

  constructor(
    private readonly context: vscode.ExtensionContext,
    private readonly server: Server,
  ) {
    server.on("dsh/session/event", (batch) => this.follow(batch));
    server.on("dsh/session/closed", ({ sessionId }) => this.drop(sessionId));
    server.on("dsh/review/changed", ({ sessionId, uris }) =>
      this.watched.get(sessionId)?.changes.refresh(uris),
    );
    server.on("dsh/agent/status", ({ sessionId, status }) => {
      const session = this.watched.get(sessionId);
      if (!session) return;
      const finished = session.running && status === "idle";
      session.running = status === "running";
      this.activity.fire();
      if (finished) this.attention.fire(session);
    });
    server.onLink(({ state }) => {
      for (const id of this.watched.keys()) this.drop(id);
      if (state === "up") void this.resumeReviews();
    });
  }

  get all(): WatchedSession[] {
    return [...this.watched.values()];
  }

  /** The sessions that had pending hunks when last seen. */
  get reviewing(): string[] {
    return this.context.workspaceState.get(REVIEWING_KEY, []);
  }

  watch({ sessionId: id, status, nodes }: OpenedSession): void {
    const changes =
      this.watched.get(id)?.changes ??
      new PendingChanges(id, this.server.request, () => this.publishChanges());
    const asking = new Set(nodes.filter(awaitsAnswer).map((node) => node.id));
    this.watched.set(id, { id, running: status === "running", asking, changes });
    changes.refresh();
    this.activity.fire();
  }

  drop(sessionId: string): void {
    this.watched.delete(sessionId);
    this.publishChanges();
    this.activity.fire();
  }

  /** Pending hunks are marked after a restart, whether or not the chat is opened. */
  private async resumeReviews(): Promise<void> {
    const resumed = this.reviewing.map(async (sessionId) =>
      this.watch(await this.server.request("dsh/session/open", { sessionId })),
    );
    await Promise.allSettled(resumed);
    if (this.watched.size === 0) this.publishChanges();
  }

  private publishChanges(): void {
    this.changedFiles = this.all.flatMap(({ id, changes }) =>
      changes.files.map((file) => ({ ...file, uri: normalize(file.uri), sessionId: id })),
    );
    const reviewing = [...new Set(this.changedFiles.map((file) => file.sessionId))];
    if (this.server.link?.state === "up" && reviewing.join() !== this.reviewing.join()) {
      void this.context.workspaceState.update(REVIEWING_KEY, reviewing);
    }
    this.review.fire();
  }

  private follow({ sessionId, events, view }: EventBatch): void {
    const session = this.watched.get(sessionId);
    if (!session) return;
    const end = events.findLast((event) => event.type === "turn/end");
    if (end) session.lastEnd = (end.data as Protocol["events"]["turn/end"]).reason.kind;
    const before = new Set(session.asking);
    for (const op of view) {
      if (op.op === "remove") session.asking.delete(op.id);
      else if (op.op === "upsert")
        session.asking[awaitsAnswer(op.node) ? "add" : "delete"](op.node.id);
    }
    if (before.size !== session.asking.size) this.activity.fire();
    if ([...session.asking].some((id) => !before.has(id))) this.attention.fire(session);
  }
}
