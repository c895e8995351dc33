import { Check, CircleX, LoaderCircle } from "lucide";
import type { VNode } from "preact";
import type { NodeOf } from "../protocol";
import { FileLink, Icon } from "../ui/buttons";
import { Diff, DiffStat } from "../ui/diff";
import { Fold } from "../ui/fold";

/** Live output has no bound, and only its end is of use. */
const OUTPUT_CHARS = 16_000;
const STATUS_ICONS = { pending: LoaderCircle, running: LoaderCircle, done: Check, failed: CircleX };

export function Tool({ node }: { node: NodeOf<"tool"> }): VNode {
  const { name, title, path, line, diff, exitCode } = node.data;
  const status = exitCode ? "failed" : node.data.status;
  const live = status === "running";
  const output =
    live && node.text.length > OUTPUT_CHARS ? `…${node.text.slice(-OUTPUT_CHARS)}` : node.text;
  const summary = (
    <>
      <Icon icon={STATUS_ICONS[status]} label={status} />
      <strong>{name}</strong>
      <code class="clip grow">
        {path ? (
          <FileLink target={path} line={line}>
            {title}
          </FileLink>
        ) : (
          title
        )}
      </code>
      {diff && <DiffStat diff={diff} />}
      {exitCode ? <span class="stat removed">exit {exitCode}</span> : null}
    </>
  );
  return (
    <Fold
      class={`card tool ${status}`}
      summary={summary}
      openAtFirst={Boolean(diff) || status === "failed" || (live && output !== "")}
    >
      {!path && (title.length > 40 || title.includes("\n")) && (
        <pre class="plain argument">{title}</pre>
      )}
      {diff ? (
        <Diff diff={diff} />
      ) : (
        <div class={live ? "output live" : "output"} tabIndex={0}>
          <pre class="plain">{output || "No output"}</pre>
        </div>
      )}
    </Fold>
  );
}
