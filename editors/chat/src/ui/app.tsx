import { CircleAlert, LoaderCircle, X } from "lucide";
import { render, type VNode } from "preact";
import type { Host } from "../hosts/host";
import { Chat } from "../state/chat";
import { Icon, IconButton } from "./buttons";
import { Changes } from "./changes";
import { Composer } from "./composer";
import { ChatContext, SessionContext, useChat, useSession } from "./context";
import { Conversation } from "./conversation";
import { Header } from "./header";
import { KeyForm } from "./key-form";
import { Queue } from "./queue";
import { SessionList } from "./session-list";

function LinkBanner(): VNode | null {
  const { host } = useChat();
  const link = host.link.value;
  if (link.state === "up") return null;
  if (link.state === "connecting")
    return (
      <p class="banner muted" role="status">
        <Icon icon={LoaderCircle} />
        Connecting to dsh…
      </p>
    );
  return (
    <div class="banner notice error" role="alert">
      <Icon icon={CircleAlert} />
      <div class="grow stack">
        <p class="plain">{link.message}</p>
        <div class="buttons">
          <button type="button" class="primary" onClick={() => host.reconnect()}>
            {link.remedy}
          </button>
          {host.editor && (
            <button type="button" onClick={() => host.editor?.showLog()}>
              Show log
            </button>
          )}
        </div>
      </div>
    </div>
  );
}

function Problem(): VNode | null {
  const { problem } = useChat();
  if (!problem.value) return null;
  return (
    <div class="banner notice error" role="alert">
      <Icon icon={CircleAlert} />
      <p class="plain grow">{problem.value}</p>
      <IconButton icon={X} label="Dismiss" onClick={() => (problem.value = undefined)} />
    </div>
  );
}

function SessionView(): VNode {
  const chat = useChat();
  const { id, failure } = useSession();
  if (failure.value !== undefined && chat.host.link.value.state === "up") {
    return (
      <main class="welcome">
        <p class="plain" role="alert">
          {failure.value}
        </p>
        <div class="buttons">
          <button type="button" class="primary" onClick={() => chat.attempt(chat.open(id))}>
            Try again
          </button>
          <button type="button" onClick={() => chat.attempt(chat.fork(id))}>
            Continue in a copy
          </button>
        </div>
      </main>
    );
  }
  return (
    <>
      <Conversation />
      <footer class="column stack">
        {chat.keyRoutes.value.length > 0 && <KeyForm />}
        <Changes />
        <Queue />
        <Composer />
      </footer>
    </>
  );
}

function App(): VNode {
  const chat = useChat();
  const session = chat.current.value;
  return (
    <SessionContext.Provider value={session}>
      {session && <Header />}
      <LinkBanner />
      <Problem />
      {session && (chat.browsing.value ? <SessionList /> : <SessionView key={session.id} />)}
    </SessionContext.Provider>
  );
}

export function mount(host: Host): Chat {
  const chat = new Chat(host);
  render(
    <ChatContext.Provider value={chat}>
      <App />
    </ChatContext.Provider>,
    document.body,
  );
  return chat;
}
