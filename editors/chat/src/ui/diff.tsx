import type { VNode } from "preact";
import { useState } from "preact/hooks";
import { linesOf } from "../text";

const LINES_AT_ONCE = 400;

function DiffLine({ line }: { line: string }): VNode {
  if (line.startsWith("+")) return <ins>{line}</ins>;
  if (line.startsWith("-")) return <del>{line}</del>;
  return <span class={line.startsWith("@@") ? "hunk-header" : ""}>{line || " "}</span>;
}

/** Unified diff hunks, as the server made them. */
export function Diff({ diff }: { diff: string }): VNode {
  const [shown, setShown] = useState(LINES_AT_ONCE);
  const lines = linesOf(diff);
  return (
    <pre class="diff" tabIndex={0}>
      {lines.slice(0, shown).map((line, index) => (
        <DiffLine key={index} line={line} />
      ))}
      {lines.length > shown && (
        <button type="button" class="quiet" onClick={() => setShown(shown * 2)}>
          Show more of the {lines.length} lines
        </button>
      )}
    </pre>
  );
}

export function DiffStat({ diff }: { diff: string }): VNode {
  const added = diff.match(/^\+/gm)?.length ?? 0;
  const removed = diff.match(/^-/gm)?.length ?? 0;
  return (
    <span class="stat" role="img" aria-label={`${added} added, ${removed} removed`}>
      <span class="added">+{added}</span> <span class="removed">−{removed}</span>
    </span>
  );
}
