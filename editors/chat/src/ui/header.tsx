import { CircleDot, History, LoaderCircle, Pencil, Plus, X } from "lucide";
import type { VNode } from "preact";
import { useLayoutEffect, useRef, useState } from "preact/hooks";
import type { Session } from "../state/session";
import { Icon, IconButton } from "./buttons";
import { useChat, useSession } from "./context";
import { isComposing } from "./keys";

function Tab({ session }: { session: Session }): VNode {
  const chat = useChat();
  const ref = useRef<HTMLDivElement>(null);
  const current = chat.current.value === session;
  const title = session.title.value;
  useLayoutEffect(() => {
    if (current && chat.tabs.value.length > 1)
      ref.current?.scrollIntoView({ block: "nearest", inline: "nearest" });
  }, [chat, current]);
  return (
    <div ref={ref} class={current ? "tab current" : "tab"}>
      <button
        type="button"
        class="quiet"
        title={title}
        aria-current={current}
        onClick={() => chat.show(session)}
      >
        {session.transcript.pending.value ? (
          <Icon icon={CircleDot} label="needs an answer" />
        ) : (
          session.running.value && <Icon icon={LoaderCircle} label="working" />
        )}
        <span class="clip">{title}</span>
      </button>
      {chat.tabs.value.length > 1 && (
        <IconButton
          icon={X}
          label={`${session.running.value ? "Stop and close" : "Close"} ${title}`}
          onClick={() => chat.attempt(chat.close(session))}
        />
      )}
    </div>
  );
}

function Rename({ onDone }: { onDone: () => void }): VNode {
  const chat = useChat();
  const session = useSession();
  const ref = useRef<HTMLInputElement>(null);
  const [original] = useState(session.title.value);
  useLayoutEffect(() => {
    ref.current?.focus();
    ref.current?.select();
  }, []);
  const onKeyDown = (event: KeyboardEvent): void => {
    if (isComposing(event) || !["Enter", "Escape"].includes(event.key)) return;
    event.preventDefault();
    const title = ref.current?.value.trim();
    if (event.key === "Enter" && title) chat.attempt(chat.run(session, `/rename ${title}`));
    chat.focusComposer();
    onDone();
  };
  return (
    <input
      ref={ref}
      class="grow"
      aria-label="Title"
      defaultValue={original}
      onKeyDown={onKeyDown}
      onBlur={onDone}
    />
  );
}

export function Header(): VNode {
  const chat = useChat();
  const session = useSession();
  const [renaming, setRenaming] = useState(false);
  return (
    <header class="top">
      {renaming ? (
        <Rename onDone={() => setRenaming(false)} />
      ) : (
        <nav class="tabs grow" aria-label="Open chats">
          {chat.tabs.value.map((tab) => (
            <Tab key={tab.id} session={tab} />
          ))}
        </nav>
      )}
      {session.commands.value.has("rename") && (
        <IconButton icon={Pencil} label="Rename chat" onClick={() => setRenaming(true)} />
      )}
      <IconButton
        icon={History}
        label="Past chats"
        onClick={() => (chat.browsing.value = !chat.browsing.value)}
      />
      <IconButton
        icon={Plus}
        label="Start a new chat"
        onClick={() => chat.attempt(chat.startNew())}
      />
    </header>
  );
}
