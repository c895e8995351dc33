import {
  Brain,
  CircleAlert,
  GitFork,
  Info,
  LoaderCircle,
  Paperclip,
  SquareSlash,
  TriangleAlert,
  Undo2,
} from "lucide";
import type { VNode } from "preact";
import { Markdown } from "../markdown/markdown";
import type { NodeOf } from "../protocol";
import { CopyButton, Icon, IconButton } from "../ui/buttons";
import { FileChip, ImageChip } from "../ui/chip";
import { useChat, useSession } from "../ui/context";
import { Fold } from "../ui/fold";

const TURN_ACTIONS = [
  { command: "rewind", icon: Undo2, label: "Rewind to before this message" },
  { command: "fork", icon: GitFork, label: "Fork from before this message" },
];

export function User({ node }: { node: NodeOf<"user"> }): VNode {
  const chat = useChat();
  const session = useSession();
  const { turn, attachments, images } = node.data;
  return (
    <article class="user" aria-label="You">
      <div class="plain">{node.text}</div>
      {attachments.length + images.length > 0 && (
        <div class="chips">
          {attachments.map((file) => (
            <FileChip file={file} />
          ))}
          {images.map((image) => (
            <ImageChip image={image} />
          ))}
        </div>
      )}
      <div class="hover-actions">
        {TURN_ACTIONS.filter(({ command }) => session.commands.value.has(command)).map(
          ({ command, icon, label }) => (
            <IconButton
              icon={icon}
              label={label}
              onClick={() => chat.attempt(chat.run(session, `/${command} ${turn}`))}
            />
          ),
        )}
        <CopyButton label="Copy message" text={node.text} />
      </div>
    </article>
  );
}

export function Assistant({ node }: { node: NodeOf<"assistant"> }): VNode {
  return (
    <article class="assistant" aria-label="dsh" aria-busy={node.data.streaming}>
      <Markdown text={node.text} />
      {!node.data.streaming && (
        <div class="hover-actions">
          <CopyButton label="Copy reply" text={node.text} />
        </div>
      )}
    </article>
  );
}

export function Reasoning({ node }: { node: NodeOf<"reasoning"> }): VNode {
  const summary = (
    <>
      <Icon icon={Brain} />
      {node.data.streaming ? "Thinking…" : "Reasoning"}
    </>
  );
  return (
    <Fold class="aside" summary={summary}>
      <Markdown text={node.text} />
    </Fold>
  );
}

export function Context({ node }: { node: NodeOf<"context"> }): VNode {
  const summary = (
    <>
      <Icon icon={Paperclip} />
      <span class="clip">Context from {node.data.plugin}</span>
    </>
  );
  return (
    <Fold class="aside" summary={summary}>
      <pre class="plain">{node.text}</pre>
    </Fold>
  );
}

const LEVEL_ICONS = { info: Info, warning: TriangleAlert, error: CircleAlert };
const KEY_FAILURES = ["MISSING_CREDENTIAL", "INVALID_CREDENTIAL", "AUTH"];

export function Notice({ node }: { node: NodeOf<"notice"> }): VNode {
  const chat = useChat();
  const { level, code } = node.data;
  return (
    <div class={`notice ${level}`}>
      <Icon icon={LEVEL_ICONS[level]} label={level} />
      <div class="grow">
        <Markdown text={node.text} />
        {KEY_FAILURES.includes(code ?? "") && (
          <button type="button" onClick={() => chat.attempt(chat.askForKey())}>
            Enter an API key
          </button>
        )}
      </div>
    </div>
  );
}

export function Command({ node }: { node: NodeOf<"command"> }): VNode {
  const { line, ok } = node.data;
  return (
    <section class={ok === false ? "card command failed" : "card command"} aria-label={line}>
      <header>
        {ok === false ? (
          <Icon icon={CircleAlert} label="failed" />
        ) : (
          <Icon icon={ok ? SquareSlash : LoaderCircle} />
        )}
        <code class="clip">{line}</code>
      </header>
      {node.text && <Markdown text={node.text} />}
    </section>
  );
}
