import { X } from "lucide";
import type { VNode } from "preact";
import { IconButton } from "./buttons";
import { useChat, useSession } from "./context";

const MODES = { followup: "Queued", steer: "Steering", inject: "Next step" };

/** The user's messages that wait for the agent. */
export function Queue(): VNode | null {
  const chat = useChat();
  const session = useSession();
  const { queue } = session.state.value;
  if (queue.length === 0 || !session.running.value) return null;
  return (
    <ul class="card queue" aria-label="Waiting messages">
      {queue.map(({ messageId, text, mode }) => (
        <li key={messageId} class="row">
          <span class="muted">{MODES[mode]}</span>
          <span class="clip grow" title={text}>
            {text}
          </span>
          <IconButton
            icon={X}
            label="Discard message"
            onClick={() =>
              chat.attempt(chat.request("dsh/agent/discard", { sessionId: session.id, messageId }))
            }
          />
        </li>
      ))}
    </ul>
  );
}
