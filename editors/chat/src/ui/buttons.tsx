import { Check, Copy, type IconNode, LoaderCircle } from "lucide";
import { type ComponentChildren, h, type VNode } from "preact";
import { useEffect, useState } from "preact/hooks";
import { useChat, useSession } from "./context";

/** Decoration, unless it has a label. */
export function Icon({ icon, label }: { icon: IconNode; label?: string }): VNode {
  return (
    <svg
      class={icon === LoaderCircle ? "icon spin" : "icon"}
      viewBox="0 0 24 24"
      role="img"
      aria-label={label}
      aria-hidden={!label}
    >
      {icon.map(([tag, attributes]) => h(tag, attributes))}
    </svg>
  );
}

interface IconButtonProps {
  icon: IconNode;
  label: string;
  onClick: () => void;
  class?: string;
  disabled?: boolean;
}

export function IconButton({
  icon,
  label,
  class: variant = "",
  ...button
}: IconButtonProps): VNode {
  return (
    <button
      type="button"
      class={`icon-button ${variant}`}
      title={label}
      aria-label={label}
      {...button}
    >
      <Icon icon={icon} />
    </button>
  );
}

export function CopyButton({ label, text }: { label: string; text: string }): VNode {
  const chat = useChat();
  const [copied, setCopied] = useState(false);
  useEffect(() => {
    const timer = copied ? setTimeout(() => setCopied(false), 1500) : undefined;
    return () => clearTimeout(timer);
  }, [copied]);
  const copy = (): void =>
    chat.attempt(navigator.clipboard.writeText(text).then(() => setCopied(true)));
  return (
    <IconButton icon={copied ? Check : Copy} label={copied ? "Copied" : label} onClick={copy} />
  );
}

interface FileLinkProps {
  /** A URI or a path. */
  target: string;
  line?: number | null;
  children: ComponentChildren;
}

/** Opens a file in the editor. In a browser it is plain text. */
export function FileLink({ target, line, children }: FileLinkProps): VNode {
  const { editor } = useChat().host;
  const session = useSession();
  if (!editor) return <span title={target}>{children}</span>;
  const open = (event: Event): void => {
    event.preventDefault();
    editor.openFile({ target, cwd: session.cwd.value, line: line ?? undefined });
  };
  return (
    <a
      role="link"
      tabIndex={0}
      title={`Open ${target}`}
      onClick={open}
      onKeyDown={(event) => event.key === "Enter" && open(event)}
    >
      {children}
    </a>
  );
}
