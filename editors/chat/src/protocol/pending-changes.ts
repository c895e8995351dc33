import type { ClientRequests, Requester, ReviewFile } from ".";

const MIN_REST_MS = 60;
const MAX_REST_MS = 1000;
/** A refresh is followed by a rest this many times as long, so that typing keeps the upper hand. */
const REST_FACTOR = 3;

/** One session's pending hunks. They move with every keystroke, so refreshes are merged. */
export class PendingChanges {
  files: ReviewFile[] = [];
  private stale: Set<string> | "all" | undefined;
  private busy = false;

  constructor(
    private readonly sessionId: string,
    private readonly request: Requester<ClientRequests>,
    private readonly onChange: (files: ReviewFile[]) => void,
  ) {}

  /** Fetches the hunks of these files again, or of all. */
  refresh(uris?: string[]): void {
    this.stale = uris && this.stale !== "all" ? new Set([...(this.stale ?? []), ...uris]) : "all";
    if (!this.busy) void this.drain();
  }

  private async drain(): Promise<void> {
    this.busy = true;
    while (this.stale) {
      const [stale, started] = [this.stale, performance.now()];
      this.stale = undefined;
      const uris = stale === "all" ? undefined : [...stale];
      // A profile without review, or a session that has closed, has nothing to show.
      const { files } = await this.request("dsh/review/list", {
        sessionId: this.sessionId,
        uris,
      }).catch(() => ({ files: [] as ReviewFile[] }));
      const fetched = new Set([...(uris ?? []), ...files.map((file) => file.uri)]);
      const others = uris ? this.files.filter((file) => !fetched.has(file.uri)) : [];
      this.files = [...others, ...files].sort((a, b) => a.uri.localeCompare(b.uri));
      this.onChange(this.files);
      const rest = Math.min((performance.now() - started) * REST_FACTOR, MAX_REST_MS);
      await new Promise((resolve) => setTimeout(resolve, Math.max(rest, MIN_REST_MS)));
    }
    this.busy = false;
  }
}
