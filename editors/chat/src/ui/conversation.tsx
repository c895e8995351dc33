import type { Signal } from "@preact/signals";
import { ArrowDown, LoaderCircle } from "lucide";
import type { VNode } from "preact";
import { useEffect, useLayoutEffect, useRef, useState } from "preact/hooks";
import { NodeView } from "../nodes";
import type { Node } from "../protocol";
import { baseName } from "../text";
import { Icon } from "./buttons";
import { useChat, useSession } from "./context";
import { useSeen } from "./use-seen";

/** How far from the end, in pixels, the reader counts as having scrolled away. */
const AWAY_PX = 120;

function Row({ node }: { node: Signal<Node> }): VNode {
  return (
    <div class="node" data-kind={node.value.kind}>
      <NodeView node={node.value} />
    </div>
  );
}

function Older(): VNode {
  const chat = useChat();
  const session = useSession();
  const [ref, seen] = useSeen<HTMLButtonElement>();
  useEffect(() => {
    if (seen) chat.attempt(session.loadOlder());
  }, [chat, session, seen]);
  return (
    <button
      ref={ref}
      type="button"
      class="quiet older"
      onClick={() => chat.attempt(session.loadOlder())}
    >
      Earlier messages
    </button>
  );
}

function Rows(): VNode {
  const { nodes, hasMore } = useSession().transcript;
  return (
    <>
      {hasMore.value && <Older key={nodes.value[0]?.peek().id} />}
      <div role="log" aria-label="Conversation" aria-live="off">
        {nodes.value.map((node) => (
          <Row key={node.peek().id} node={node} />
        ))}
      </div>
    </>
  );
}

/** Tells screen readers of each change of state; reading out every delta would drown them. */
function Activity(): VNode {
  const { running, transcript } = useSession();
  const working = running.value && !transcript.pending.value;
  const resting = running.value ? "dsh needs your answer" : "dsh is ready";
  return (
    <p role="status" class={working ? "activity muted" : "unseen"}>
      {working && <Icon icon={LoaderCircle} />}
      {working ? "Working…" : resting}
    </p>
  );
}

function Welcome(): VNode {
  const { cwd } = useSession();
  return (
    <main class="welcome">
      <h1>dsh</h1>
      <p>
        Ask about {cwd.value ? <strong>{baseName(cwd.value)}</strong> : "your code"}, or describe a
        change.
      </p>
      <p class="muted">
        <kbd>@</kbd> adds a file, and <kbd>/</kbd> runs a command.
      </p>
    </main>
  );
}

export function Conversation(): VNode {
  const chat = useChat();
  const { transcript, running } = useSession();
  const scroller = useRef<HTMLElement>(null);
  const [away, setAway] = useState(false);
  // The scroller is laid out in reverse, so offset 0 is its end, and it follows new text unaided.
  const toEnd = (): void => {
    scroller.current?.scrollTo({ top: 0 });
  };
  // Each prompt joins the history, and its sender wants to see the reply.
  useLayoutEffect(toEnd, [chat.history.value]);
  if (transcript.nodes.value.length === 0 && !transcript.hasMore.value && !running.value)
    return <Welcome />;
  return (
    <div class="conversation">
      <main
        ref={scroller}
        class="scroller"
        tabIndex={0}
        onScroll={(event) => setAway(event.currentTarget.scrollTop < -AWAY_PX)}
      >
        <div class="column">
          <Rows />
          <Activity />
        </div>
      </main>
      {away && (
        <button type="button" class="to-end" onClick={toEnd}>
          <Icon icon={ArrowDown} />
          {transcript.pending.value ? "Needs your answer" : "Latest"}
        </button>
      )}
    </div>
  );
}
