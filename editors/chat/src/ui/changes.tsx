import { Check, ChevronRight, FileDiff, Undo2 } from "lucide";
import type { VNode } from "preact";
import { useState } from "preact/hooks";
import type { Hunk, ResolveParams, ReviewFile } from "../protocol";
import { displayPath, linesOf, plural } from "../text";
import { Icon, IconButton } from "./buttons";
import { useChat, useSession } from "./context";
import { Diff, DiffStat } from "./diff";
import { Paged } from "./paged";

const ROWS_AT_ONCE = 50;

function diffOf(hunks: Hunk[]): string {
  const marked = (sign: string, text: string): string[] => linesOf(text).map((line) => sign + line);
  return hunks
    .flatMap((hunk) => [...marked("-", hunk.oldText), ...marked("+", hunk.newText)])
    .join("\n");
}

function Verdict({
  name,
  scope,
}: {
  name: string;
  scope: Pick<ResolveParams, "uri" | "hunkIds">;
}): VNode {
  const chat = useChat();
  const session = useSession();
  return (
    <>
      <IconButton
        icon={Check}
        label={`Keep ${name}`}
        onClick={() => chat.attempt(session.resolve({ action: "keep", ...scope }))}
      />
      <IconButton
        icon={Undo2}
        label={`Reject ${name}`}
        onClick={() => chat.attempt(session.resolve({ action: "reject", ...scope }))}
      />
    </>
  );
}

function ChangedFile({ file }: { file: ReviewFile }): VNode {
  const { editor } = useChat().host;
  const session = useSession();
  const [open, setOpen] = useState(false);
  const path = displayPath(file.uri, session.cwd.value);
  return (
    <li>
      <div class="row">
        <button
          type="button"
          class="quiet grow"
          title={path}
          aria-expanded={open}
          onClick={() => setOpen(!open)}
        >
          <span class="chevron">
            <Icon icon={ChevronRight} />
          </span>
          <span class="clip">{path}</span>
          {file.status !== "modified" && <span class="muted">{file.status}</span>}
          <DiffStat diff={diffOf(file.hunks)} />
        </button>
        {editor && (
          <IconButton
            icon={FileDiff}
            label={`Open the diff of ${path}`}
            onClick={() => editor.showDiff(session.id, file.uri)}
          />
        )}
        <Verdict name={path} scope={{ uri: file.uri }} />
      </div>
      {open && (
        <Paged items={file.hunks} atFirst={ROWS_AT_ONCE} noun="changes">
          {(hunk) => (
            <div key={hunk.id} class="hunk">
              <div class="row">
                <span class="muted grow">{hunk.note ?? `Line ${hunk.range.start.line + 1}`}</span>
                <Verdict
                  name={`the change at line ${hunk.range.start.line + 1}`}
                  scope={{ hunkIds: [hunk.id] }}
                />
              </div>
              <Diff diff={diffOf([hunk])} />
            </div>
          )}
        </Paged>
      )}
    </li>
  );
}

/** The files with changes that the user has not yet kept or rejected. */
export function Changes(): VNode | null {
  const chat = useChat();
  const session = useSession();
  const { reviewing } = session;
  const files = session.changedFiles.value;
  if (files.length === 0) return null;
  return (
    <section class="card changes" aria-label="Changed files">
      <div class="row">
        <button
          type="button"
          class="quiet grow"
          aria-expanded={reviewing.value}
          onClick={() => (reviewing.value = !reviewing.value)}
        >
          <span class="chevron">
            <Icon icon={ChevronRight} />
          </span>
          <span class="clip">{plural(files.length, "file")} changed</span>
        </button>
        <button
          type="button"
          class="quiet"
          onClick={() => chat.attempt(session.resolve({ action: "reject" }))}
        >
          Reject all
        </button>
        <button type="button" onClick={() => chat.attempt(session.resolve({ action: "keep" }))}>
          Keep all
        </button>
      </div>
      {reviewing.value && (
        <ul>
          <Paged items={files} atFirst={ROWS_AT_ONCE} noun="files">
            {(file) => <ChangedFile key={file.uri} file={file} />}
          </Paged>
        </ul>
      )}
    </section>
  );
}
