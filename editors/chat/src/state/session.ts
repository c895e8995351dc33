import { batch, computed, signal } from "@preact/signals";
import type {
  AgentStatus,
  ClientRequests,
  OpenedSession,
  Requester,
  ResolveParams,
  ReviewFile,
  SendMode,
  SessionState,
} from "../protocol";
import { PendingChanges } from "../protocol/pending-changes";
import { contentOf, Draft, type Prompt, promptOf } from "./draft";
import { Transcript } from "./transcript";

/** The client's copy of one open session. */
export class Session {
  readonly transcript = new Transcript();
  readonly draft = new Draft();
  readonly cwd = signal("");
  readonly status = signal<AgentStatus>("idle");
  readonly state = signal<SessionState>({ controls: [], queue: [] });
  /** The names of the server's commands. A control whose command is missing is not shown. */
  readonly commands = signal(new Set<string>());
  readonly changedFiles = signal<ReviewFile[]>([]);
  readonly reviewing = signal(false);
  /** Why the session could not be opened. */
  readonly failure = signal<string | undefined>(undefined);
  readonly running = computed(() => this.status.value === "running");
  readonly title = computed(() => this.state.value.title ?? "New chat");
  readonly changes: PendingChanges;

  constructor(
    readonly id: string,
    private readonly request: Requester<ClientRequests>,
  ) {
    this.changes = new PendingChanges(id, request, (files) => (this.changedFiles.value = files));
  }

  /** Whether closing the session would interrupt or hide nothing. */
  get isSettled(): boolean {
    return !this.running.value && this.draft.isEmpty.value && this.changedFiles.value.length === 0;
  }

  get isBlank(): boolean {
    return this.isSettled && this.transcript.nodes.value.length === 0;
  }

  load(opened: OpenedSession): void {
    batch(() => {
      this.failure.value = undefined;
      this.cwd.value = opened.header.cwd;
      this.status.value = opened.status;
      this.state.value = opened.state;
      this.transcript.reset(opened);
    });
    this.changes.refresh();
  }

  async loadCommands(): Promise<void> {
    const { commands } = await this.request("dsh/command/list", { sessionId: this.id });
    this.commands.value = new Set(commands.map((command) => command.name));
  }

  async loadOlder(): Promise<void> {
    const oldest = (): string | undefined => this.transcript.nodes.value[0]?.value.id;
    const before = oldest();
    const page = await this.request("dsh/session/nodes", { sessionId: this.id, before });
    if (oldest() === before) this.transcript.prepend(page);
  }

  /** A prompt that the server refuses goes back to the composer. */
  async send(prompt: Prompt, mode: SendMode = "followup"): Promise<void> {
    try {
      await this.request("dsh/agent/send", {
        sessionId: this.id,
        content: contentOf(prompt),
        mode,
      });
    } catch (error) {
      this.draft.restore(prompt);
      throw error;
    }
  }

  /** Stopping discards the queue, so its messages go back to the composer. */
  async stop(): Promise<void> {
    const { content } = await this.request("dsh/agent/cancel", { sessionId: this.id });
    this.draft.restore(promptOf(content));
  }

  async resolve(params: Omit<ResolveParams, "sessionId">): Promise<void> {
    const { problems } = await this.request("dsh/review/resolve", {
      sessionId: this.id,
      ...params,
    });
    if (problems.length > 0) throw new Error(problems.join("\n"));
  }
}
