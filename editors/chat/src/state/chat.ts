import { batch, computed, effect, signal, untracked } from "@preact/signals";
import type { Host } from "../hosts/host";
import {
  type Choice,
  type ClientAction,
  type ClientRequests,
  codeOf,
  messageOf,
  type OpenedSession,
  type Requester,
  type Route,
  type SendMode,
} from "../protocol";
import type { SavedChat } from "../protocol/bridge";
import { webUrl } from "../text";
import { type Draw, loadRenderers } from "./renderers";
import { Session } from "./session";

const HISTORY_LENGTH = 100;
/** Beyond this many tabs, the oldest that has nothing going on is closed. */
const TABS_KEPT = 5;
const SAVE_DELAY_MS = 200;
/** `/model x` is a command, and `/etc/hosts is wrong` is a prompt. */
const COMMAND_LINE = /^\/[\w:.-]+(\s|$)/;
const COPYABLE_FAILURES = ["SESSION_BUSY", "SESSION_DAMAGED"];

/** The open sessions, and all that is shown around them. */
export class Chat {
  readonly tabs = signal<Session[]>([]);
  readonly current = computed(() => this.find(this.currentId.value) ?? this.tabs.value.at(-1));
  readonly history = signal<string[]>([]);
  readonly browsing = signal(false);
  readonly picker = signal<{ title: string; choices: Choice[] } | undefined>(undefined);
  /** The routes to offer in the key form, which is hidden while there are none. */
  readonly keyRoutes = signal<Route[]>([]);
  readonly problem = signal<string | undefined>(undefined);
  readonly renderers = signal(new Map<string, Draw>());
  /** Counts the times that the composer was asked to take focus. */
  readonly focusRequests = signal(0);
  readonly request: Requester<ClientRequests>;
  private readonly currentId = signal<string | undefined>(undefined);
  private readonly restored = signal(false);

  constructor(readonly host: Host) {
    this.request = host.channel.request;
    if (host.saved) this.recall(host.saved);
    this.listen();
    effect(() => {
      const up = host.link.value.state === "up";
      untracked(() => {
        this.restored.value = false;
        for (const session of this.tabs.value) session.status.value = "idle";
        if (up) this.attempt(this.restore());
      });
    });
    effect(() => {
      const state = this.snapshot();
      const timer = setTimeout(() => host.save(state), SAVE_DELAY_MS);
      return () => clearTimeout(timer);
    });
    addEventListener("pagehide", () => host.save(this.snapshot()));
  }

  report(error: unknown): void {
    // A lost connection has a banner of its own.
    if (this.host.link.value.state === "up") this.problem.value = messageOf(error);
  }

  /** Lets work go on in the background, and shows its failure. */
  attempt(work: Promise<unknown>): void {
    work.catch((error: unknown) => this.report(error));
  }

  /** Runs `action` on the current session, as soon as the server has opened one. */
  withSession(action: (session: Session) => void): void {
    const stop = effect(() => {
      const session = this.restored.value && this.current.value;
      if (!session) return;
      queueMicrotask(() => {
        stop();
        action(session);
      });
    });
  }

  focusComposer(): void {
    this.browsing.value = false;
    this.focusRequests.value++;
  }

  show(session: Session): void {
    batch(() => {
      this.currentId.value = session.id;
      this.picker.value = undefined;
      this.problem.value = undefined;
      this.focusComposer();
    });
  }

  async startNew(): Promise<void> {
    this.adopt(await this.request("dsh/session/new", {}));
  }

  /** A session that is busy or damaged gets a tab too, which offers a copy of it. */
  async open(sessionId: string): Promise<void> {
    try {
      this.adopt(await this.request("dsh/session/open", { sessionId }));
    } catch (error) {
      if (!COPYABLE_FAILURES.includes(codeOf(error) ?? "")) throw error;
      const session = this.tabOf(sessionId);
      session.failure.value = messageOf(error);
      this.show(session);
    }
  }

  async fork(sessionId: string): Promise<void> {
    this.adopt(await this.request("dsh/session/fork", { sessionId }));
  }

  async close(session: Session): Promise<void> {
    const subscribed = session.failure.value === undefined;
    await this.forget(session);
    if (subscribed) await this.request("dsh/session/close", { sessionId: session.id });
  }

  /** Sends what the composer holds, as a command or as a prompt. */
  async submit(session: Session, mode: SendMode): Promise<void> {
    const line = session.draft.text.value.trim();
    this.problem.value = undefined;
    if (line)
      this.history.value = [...this.history.value.filter((old) => old !== line), line].slice(
        -HISTORY_LENGTH,
      );
    if (!COMMAND_LINE.test(line)) return session.send(session.draft.take(), mode);
    session.draft.text.value = "";
    await this.run(session, line).catch((error: unknown) => {
      session.draft.restore({ text: line });
      throw error;
    });
  }

  async run(session: Session, line: string): Promise<void> {
    const {
      text,
      choices = [],
      actions = [],
    } = await this.request("dsh/command/run", { sessionId: session.id, line });
    if (choices.length > 0 && this.current.value === session)
      this.picker.value = { title: text || line, choices };
    for (const action of actions) await this.perform(action);
  }

  async askForKey(): Promise<void> {
    this.keyRoutes.value = await this.keyedRoutes();
  }

  private async keyedRoutes(): Promise<Route[]> {
    const { routes } = await this.request("dsh/model/routes", {});
    return routes.filter((route) => route.credential != null);
  }

  private async perform(action: ClientAction): Promise<void> {
    const session = this.current.value;
    switch (action.type) {
      case "open-session":
        return this.open(action.sessionId);
      case "set-prompt":
        if (session?.draft.text.value === "") session.draft.text.value = action.text;
        this.focusComposer();
        return;
      case "show-review":
        if (session) session.reviewing.value = true;
        return;
      case "open-file":
        return this.host.editor?.openFile({ target: action.uri });
      case "open-url":
        if (webUrl(action.url)) this.host.openUrl(action.url);
    }
  }

  private find(sessionId: string | undefined): Session | undefined {
    return this.tabs.value.find((session) => session.id === sessionId);
  }

  private listen(): void {
    const { channel } = this.host;
    channel.on("dsh/session/event", ({ sessionId, view }) =>
      this.find(sessionId)?.transcript.apply(view),
    );
    channel.on("dsh/review/changed", ({ sessionId, uris }) =>
      this.find(sessionId)?.changes.refresh(uris),
    );
    channel.on("dsh/session/state", ({ sessionId, state }) => {
      const session = this.find(sessionId);
      if (session) session.state.value = state;
    });
    channel.on("dsh/agent/status", ({ sessionId, status }) => {
      const session = this.find(sessionId);
      if (!session) return;
      // Or the turn would show as ended while its last words wait to be drawn.
      session.transcript.flush();
      session.status.value = status;
    });
    channel.on("dsh/session/closed", ({ sessionId }) => {
      const session = this.find(sessionId);
      // It may only have been unloaded, as when a plugin reloads.
      if (session) this.attempt(this.reopen(session));
    });
  }

  /** Shows a session that the server has just opened, and closes the tabs that it makes needless. */
  private adopt(opened: OpenedSession): void {
    const previous = this.current.value;
    const session = this.add(opened);
    this.show(session);
    const others = this.tabs.value.filter((tab) => tab !== session);
    const crowded = others.length >= TABS_KEPT ? others.find((tab) => tab.isSettled) : undefined;
    const spare = previous !== session && previous?.isBlank ? previous : crowded;
    if (spare) this.attempt(this.close(spare));
  }

  private tabOf(sessionId: string): Session {
    const session = this.find(sessionId) ?? new Session(sessionId, this.request);
    if (!this.tabs.value.includes(session)) this.tabs.value = [...this.tabs.value, session];
    return session;
  }

  private add(opened: OpenedSession): Session {
    const session = this.tabOf(opened.sessionId);
    session.load(opened);
    this.attempt(session.loadCommands());
    return session;
  }

  /** Drops a tab. A new session takes the place of the last one, and of one with a draft. */
  private async forget(session: Session, keepDraft = false): Promise<void> {
    const draft = keepDraft && !session.draft.isEmpty.value ? session.draft.take() : undefined;
    const wasCurrent = this.current.value === session;
    this.tabs.value = this.tabs.value.filter((tab) => tab !== session);
    if (this.tabs.value.length > 0 && !draft) return;
    const fresh = this.add(await this.request("dsh/session/new", {}));
    if (draft) fresh.draft.restore(draft);
    if (wasCurrent) this.currentId.value = fresh.id;
  }

  private async reopen(session: Session): Promise<void> {
    try {
      session.load(await this.request("dsh/session/open", { sessionId: session.id }));
    } catch (error) {
      // Deleted, or never stored because nothing was said in it.
      if (codeOf(error) === "SESSION_NOT_FOUND") return this.forget(session, true);
      session.failure.value = messageOf(error);
      return;
    }
    await session.loadCommands();
  }

  /** Catches up with a server that has just connected. */
  private async restore(): Promise<void> {
    this.problem.value = undefined;
    const sessions = this.tabs.value.map((session) => this.reopen(session));
    await Promise.all(sessions.length > 0 ? sessions : [this.startNew()]);
    this.restored.value = true;
    const routes = await this.keyedRoutes();
    // Someone who has chatted without a key has a local model; a failed turn offers the form again.
    const firstRun = this.history.value.length === 0 && !routes.some((route) => route.ready);
    if (firstRun) this.keyRoutes.value = routes;
    // A profile may leave renderers out; every node still has its text.
    const { renderers } = await this.request("dsh/chat/renderers", {}).catch(() => ({
      renderers: [],
    }));
    this.renderers.value = await loadRenderers(renderers);
  }

  private recall(saved: SavedChat): void {
    this.history.value = saved.history;
    this.currentId.value = saved.current;
    this.tabs.value = saved.tabs.map(({ sessionId, draft }) => {
      const session = new Session(sessionId, this.request);
      session.draft.text.value = draft;
      return session;
    });
  }

  private snapshot(): SavedChat {
    return {
      version: 1,
      tabs: this.tabs.value.map(({ id, draft }) => ({ sessionId: id, draft: draft.text.value })),
      current: this.current.value?.id,
      history: this.history.value,
    };
  }
}
