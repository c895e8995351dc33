import { ShieldAlert, ShieldCheck, ShieldX } from "lucide";
import type { VNode } from "preact";
import { useLayoutEffect, useState } from "preact/hooks";
import type { ApprovalNode, ApprovalOutcome, NodeOf } from "../protocol";
import { FileLink, Icon } from "../ui/buttons";
import { useChat, useSession } from "../ui/context";
import { Diff } from "../ui/diff";
import { Fold } from "../ui/fold";
import { consume, hasMod, isComposing, MOD } from "../ui/keys";

const OUTCOMES: Record<ApprovalOutcome, string> = {
  "allowed-once": "Allowed",
  "allowed-always": "Always allowed",
  rejected: "Rejected",
  cancelled: "Cancelled",
  unavailable: "Denied, with nobody to ask",
};

/** Spells out the characters that could hide or reorder a part of what is being approved. */
function unmasked(text: string): string {
  return text.replace(
    /(?![\t\n]|\r\n)[\p{Cc}\p{Cf}]/gu,
    (char) => `\\u{${char.codePointAt(0)?.toString(16) ?? ""}}`,
  );
}

function Details({ request }: { request: ApprovalNode }): VNode {
  const { reason, command, path, diff, comment } = request;
  return (
    <div class="stack">
      {reason && <p class="plain muted">{reason}</p>}
      {command && <pre class="plain subject">{unmasked(command)}</pre>}
      {path && (
        <code class="plain">
          <FileLink target={path}>{unmasked(path)}</FileLink>
        </code>
      )}
      {diff && <Diff diff={unmasked(diff)} />}
      {comment && <p class="plain">{comment}</p>}
    </div>
  );
}

/** Every shortcut is a chord, so that typing in the composer cannot answer by accident. */
function shortcut(event: KeyboardEvent, canAlways: boolean): ApprovalOutcome | undefined {
  if (!hasMod(event) || event.repeat || isComposing(event)) return undefined;
  if (event.key === "Backspace") return "rejected";
  if (event.key !== "Enter") return undefined;
  if (!event.shiftKey) return "allowed-once";
  return canAlways ? "allowed-always" : undefined;
}

function Pending({ node }: { node: NodeOf<"approval"> }): VNode {
  const chat = useChat();
  const session = useSession();
  const [comment, setComment] = useState("");
  const { approvalId, title, rule } = node.data;
  const answer = (outcome: ApprovalOutcome): void => {
    chat.attempt(
      chat.request("dsh/approval/answer", {
        sessionId: session.id,
        approvalId,
        outcome,
        comment: comment.trim() || undefined,
      }),
    );
    chat.focusComposer();
  };

  const hasKeys = session.transcript.pending.value?.id === node.id;
  // A plain effect runs after the paint, and would miss a key pressed as the card appears.
  useLayoutEffect(() => {
    const onKeyDown = (event: KeyboardEvent): void => {
      const { target } = event;
      const editing =
        (target instanceof HTMLInputElement || target instanceof HTMLTextAreaElement) &&
        target.value !== "";
      const outcome = hasKeys && !editing ? shortcut(event, Boolean(rule)) : undefined;
      if (!outcome) return;
      consume(event);
      answer(outcome);
    };
    document.addEventListener("keydown", onKeyDown, true);
    return () => document.removeEventListener("keydown", onKeyDown, true);
  });

  const button = (outcome: ApprovalOutcome, label: string, keys: string): VNode => (
    <button
      type="button"
      class={outcome === "allowed-once" ? "primary" : ""}
      onClick={() => answer(outcome)}
    >
      {label}
      {hasKeys && <kbd aria-hidden>{MOD + keys}</kbd>}
    </button>
  );
  return (
    <section class="card padded asking stack" aria-label={`Approval: ${title}`}>
      <header>
        <Icon icon={ShieldAlert} />
        <strong class="plain">{unmasked(title)}</strong>
      </header>
      <Details request={node.data} />
      {rule && (
        <p class="muted plain">
          Always allow keeps this rule for the workspace: <code>{unmasked(rule)}</code>
        </p>
      )}
      <div class="buttons">
        {button("allowed-once", "Allow", "↵")}
        {rule && button("allowed-always", "Always allow", "⇧↵")}
        {button("rejected", "Reject", "⌫")}
      </div>
      <input
        aria-label="Reject with a comment"
        placeholder="Or reject with a comment"
        value={comment}
        onInput={(event) => setComment(event.currentTarget.value)}
        onKeyDown={(event) =>
          event.key === "Enter" && !isComposing(event) && comment.trim() && answer("rejected")
        }
      />
    </section>
  );
}

export function Approval({ node }: { node: NodeOf<"approval"> }): VNode {
  const { outcome, title } = node.data;
  if (!outcome) return <Pending node={node} />;
  const icon = outcome.startsWith("allowed") ? ShieldCheck : ShieldX;
  return (
    <Fold
      class="aside"
      summary={
        <>
          <Icon icon={icon} />
          <span class="clip">
            {OUTCOMES[outcome]}: {title}
          </span>
        </>
      }
    >
      <Details request={node.data} />
    </Fold>
  );
}
