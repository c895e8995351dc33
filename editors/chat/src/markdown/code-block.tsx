import { TextCursorInput } from "lucide";
import type { VNode } from "preact";
import { useMemo } from "preact/hooks";
import { CopyButton, IconButton } from "../ui/buttons";
import { useChat } from "../ui/context";
import { useSeen } from "../ui/use-seen";
import { highlight } from "./highlight";

/** Long code is cut into pieces, so that neither colouring nor layout redoes all of it. */
const PIECE_CHARS = 3000;
const MAX_PIECE_CHARS = 2 * PIECE_CHARS;

/** Cuts at a blank line where there is one, which seldom falls inside a token. */
function pieces(code: string): string[] {
  const cut: string[] = [];
  let start = 0;
  while (code.length - start > MAX_PIECE_CHARS) {
    const blank = code.slice(start + PIECE_CHARS, start + MAX_PIECE_CHARS).indexOf("\n\n");
    const end = blank < 0 ? code.indexOf("\n", start + PIECE_CHARS) : start + PIECE_CHARS + blank;
    if (end < 0) break;
    cut.push(code.slice(start, end + 1));
    start = end + 1;
  }
  return [...cut, code.slice(start)];
}

function Piece({ code, language }: { code: string; language: string }): VNode {
  const [ref, seen] = useSeen<HTMLElement>();
  const html = useMemo(
    () => (seen && code.length <= MAX_PIECE_CHARS ? highlight(code, language) : undefined),
    [seen, code, language],
  );
  // The highlighter escapes its input. This is the chat's only use of HTML strings.
  return html ? (
    <code key="coloured" dangerouslySetInnerHTML={{ __html: html }} />
  ) : (
    <code ref={ref}>{code}</code>
  );
}

export function CodeBlock({ code, language }: { code: string; language: string }): VNode {
  const { editor } = useChat().host;
  const text = code.replace(/\n$/, "");
  return (
    <figure class="code-block">
      <figcaption>
        <span class="grow">{language}</span>
        {editor && (
          <IconButton
            icon={TextCursorInput}
            label="Insert at cursor"
            onClick={() => editor.insert(text)}
          />
        )}
        <CopyButton label="Copy code" text={text} />
      </figcaption>
      <pre tabIndex={0}>
        {pieces(text).map((piece, index) => (
          <Piece key={index} code={piece} language={language} />
        ))}
      </pre>
    </figure>
  );
}
