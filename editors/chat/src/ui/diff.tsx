import type { VNode } from "preact";
import { linesOf } from "../text";
import { Paged } from "./paged";

const LINES_AT_ONCE = 400;

function DiffLine({ line }: { line: string }): VNode {
  if (line.startsWith("+")) return <ins>{line}</ins>;
  if (line.startsWith("-")) return <del>{line}</del>;
  return <span class={line.startsWith("@@") ? "hunk-header" : ""}>{line || " "}</span>;
}

/** Unified diff hunks, as the server made them. */
export function Diff({ diff }: { diff: string }): VNode {
  return (
    <pre class="diff" tabIndex={0}>
      <Paged items={linesOf(diff)} atFirst={LINES_AT_ONCE} noun="lines">
        {(line, index) => <DiffLine key={index} line={line} />}
      </Paged>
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
