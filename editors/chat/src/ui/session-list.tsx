import { Trash2 } from "lucide";
import type { VNode } from "preact";
import { useEffect, useLayoutEffect, useRef, useState } from "preact/hooks";
import type { SessionList as Page, SessionSummary } from "../protocol";
import { baseName } from "../text";
import { IconButton } from "./buttons";
import { useChat, useSession } from "./context";
import { isComposing } from "./keys";

const SEARCH_DELAY_MS = 120;

function age(time: number): string {
  const minutes = Math.floor((Date.now() - time) / 60_000);
  if (minutes < 1) return "now";
  if (minutes < 60) return `${minutes} min`;
  if (minutes < 24 * 60) return `${Math.floor(minutes / 60)} h`;
  return new Date(time).toLocaleDateString(undefined, { dateStyle: "medium" });
}

interface EntryProps {
  summary: SessionSummary;
  showFolder: boolean;
  onDeleted: () => void;
}

function Entry({ summary, showFolder, onDeleted }: EntryProps): VNode {
  const chat = useChat();
  const [confirming, setConfirming] = useState(false);
  const { sessionId, cwd, snippet } = summary;
  const title = summary.title || "Untitled chat";
  if (confirming) {
    return (
      <li class="row confirming">
        <span class="clip grow">Delete “{title}” for good?</span>
        <button
          type="button"
          class="primary"
          onClick={() =>
            chat.attempt(chat.request("dsh/session/delete", { sessionId }).then(onDeleted))
          }
        >
          Delete
        </button>
        <button type="button" onClick={() => setConfirming(false)}>
          Cancel
        </button>
      </li>
    );
  }
  return (
    <li class="row">
      <button
        type="button"
        class="quiet grow entry"
        onClick={() => chat.attempt(chat.open(sessionId))}
      >
        <span class="clip">{title}</span>
        <span class="muted">
          {showFolder && `${baseName(cwd)} · `}
          {age(summary.updatedAt)}
        </span>
        {snippet && <span class="clip muted snippet">{snippet}</span>}
      </button>
      <IconButton icon={Trash2} label={`Delete ${title}`} onClick={() => setConfirming(true)} />
    </li>
  );
}

/** Searches, resumes and deletes stored sessions. */
export function SessionList(): VNode {
  const chat = useChat();
  const folder = useSession().cwd.value;
  const input = useRef<HTMLInputElement>(null);
  const [query, setQuery] = useState("");
  const [everywhere, setEverywhere] = useState(false);
  const [page, setPage] = useState<Page>();
  const newest = useRef(0);

  const load = async (earlier?: Page): Promise<void> => {
    const ticket = ++newest.current;
    const next = await chat.request("dsh/session/list", {
      cwd: everywhere ? undefined : folder || undefined,
      query: query.trim() || undefined,
      cursor: earlier?.cursor,
    });
    if (ticket === newest.current)
      setPage({ ...next, sessions: [...(earlier?.sessions ?? []), ...next.sessions] });
  };
  useLayoutEffect(() => input.current?.focus(), []);
  useEffect(() => {
    const timer = setTimeout(() => chat.attempt(load()), query ? SEARCH_DELAY_MS : 0);
    return () => clearTimeout(timer);
  }, [query, everywhere]);

  const drop = ({ sessionId }: SessionSummary): void =>
    setPage(
      (old) =>
        old && { ...old, sessions: old.sessions.filter((other) => other.sessionId !== sessionId) },
    );
  return (
    <main
      class="sessions column stack"
      aria-label="Past chats"
      onKeyDown={(event) => event.key === "Escape" && !isComposing(event) && chat.focusComposer()}
    >
      <input
        ref={input}
        type="search"
        aria-label="Search chats"
        placeholder="Search titles and messages"
        value={query}
        onInput={(event) => setQuery(event.currentTarget.value)}
      />
      <label class="option muted">
        <input type="checkbox" checked={everywhere} onChange={() => setEverywhere(!everywhere)} />
        All folders
      </label>
      <ul>
        {page?.sessions.map((summary) => (
          <Entry
            key={summary.sessionId}
            summary={summary}
            showFolder={everywhere}
            onDeleted={() => drop(summary)}
          />
        ))}
      </ul>
      {page?.sessions.length === 0 && (
        <p class="muted">{query ? "No chat matches." : "No chats yet."}</p>
      )}
      {page?.cursor && (
        <button type="button" onClick={() => chat.attempt(load(page))}>
          Show more
        </button>
      )}
    </main>
  );
}
