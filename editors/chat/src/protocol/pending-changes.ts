import type { ClientRequests, Requester, ReviewFile } from ".";

const REFRESH_DELAY_MS = 60;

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
      const stale = this.stale;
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
      await new Promise((resolve) => setTimeout(resolve, REFRESH_DELAY_MS));
    }
    this.busy = false;
  }
}
