// Draws Markdown tokens as elements. No HTML is parsed, so text cannot become markup.

import type { Token } from "markdown-it";
import { type ComponentChild, h, type VNode } from "preact";
import { useMemo, useState } from "preact/hooks";
import { decodePercents, webUrl } from "../text";
import { FileLink } from "../ui/buttons";
import { CodeBlock } from "./code-block";
import { type Block, parseInline, type References, StreamParser } from "./parser";

const GROUP_SIZE = 32;
const LONG_PARAGRAPH_CHARS = 8000;
const PASSAGE = /.{4000}.*?[.!?。]\s+|.+/gs;
const TASK = /^\[([ xX~-])\] /;
const LOCATION = /^(.*?)(?:(?::|#L)(\d+)(?:[:-]L?\d+)?)?$/s;
/** Inline code that names a file: `src/a.rs`, or `a.rs:12`. */
const CODE_PATH =
  /^([\w.@-]*\/)+[\w.@-]+\.[a-z]\w*(:\d+([:-]\d+)?)?$|^[\w.-]+\.[a-z]\w*:\d+([:-]\d+)?$/i;
const FOREIGN = /^(?!file:\/\/\/)[a-z][\w+.-]*:(?!\d)|^[\\/]{2}|^#|^$/i;

function fileLink(location: string, children: ComponentChild): VNode {
  const [, target = location, line] = LOCATION.exec(location) ?? [];
  return (
    <FileLink target={target} line={line ? Number(line) : undefined}>
      {children}
    </FileLink>
  );
}

/** A web link, a file link, or mere text for any other scheme. */
function link(href: string, children: ComponentChild): ComponentChild {
  if (webUrl(href))
    return (
      <a href={href} title={href} target="_blank" rel="noopener noreferrer">
        {children}
      </a>
    );
  const location = href.startsWith("file:") ? href : decodePercents(href);
  return FOREIGN.test(location) ? children : fileLink(location, children);
}

function Inline({ text, references }: { text: string; references: References }): VNode {
  return useMemo(() => <>{draw(parseInline(text, references))}</>, [text, references]);
}

/** A paragraph of many pages is broken after a sentence, so that a delta redoes only its end. */
function passages(text: string, references: References): ComponentChild {
  const parts = text.length > LONG_PARAGRAPH_CHARS ? text.match(PASSAGE) : undefined;
  if (!parts) return <Inline text={text} references={references} />;
  return parts.map((part, index) => (
    <span key={index} class="passage">
      <Inline text={part} references={references} />
    </span>
  ));
}

/** Marks the list items that start with a check box, and takes the box out of their text. */
function markTasks(block: Block): void {
  block.forEach((item, index) => {
    const inline = item.type === "list_item_open" ? block[index + 2] : undefined;
    const mark = inline?.type === "inline" ? TASK.exec(inline.content)?.[1] : undefined;
    if (!inline || mark === undefined) return;
    inline.content = inline.content.replace(TASK, "");
    item.attrSet("task", mark === " " ? "open" : /x/i.test(mark) ? "done" : "started");
  });
}

function listItem(task: string, children: ComponentChild[]): VNode {
  if (!task) return <li>{children}</li>;
  return (
    <li class={`task ${task}`}>
      <span class="task-box" role="img" aria-label={task} />
      {children}
    </li>
  );
}

function attribute(token: Token, name: string): string {
  return String(token.attrGet(name) ?? "");
}

function container(token: Token, children: ComponentChild[]): ComponentChild {
  if (token.hidden) return children;
  switch (token.tag) {
    case "a":
      return link(attribute(token, "href"), children);
    case "li":
      return listItem(attribute(token, "task"), children);
    case "ol":
      return <ol start={Number(attribute(token, "start") || 1)}>{children}</ol>;
    case "table":
      return (
        <div class="table">
          <table>{children}</table>
        </div>
      );
    case "th":
    case "td":
      return h(
        token.tag,
        { class: attribute(token, "style").replace("text-align:", "align-") },
        children,
      );
    default:
      return h(token.tag, null, children);
  }
}

function leaf(token: Token, references: References): ComponentChild {
  const { content } = token;
  switch (token.type) {
    case "inline":
      return passages(content, references);
    case "fence":
    case "code_block":
      return <CodeBlock code={content} language={/[\w+#-]*/.exec(token.info.trim())?.[0] ?? ""} />;
    case "code_inline":
      return CODE_PATH.test(content) ? (
        fileLink(content, <code>{content}</code>)
      ) : (
        <code>{content}</code>
      );
    case "image":
      // Fetching an image would send its address, and any secret in it, to a stranger.
      return link(attribute(token, "src"), `[image: ${content || "untitled"}]`);
    case "softbreak":
    case "hardbreak":
      return <br />;
    case "hr":
      return <hr />;
    default:
      return content;
  }
}

function draw(tokens: Token[], references?: References): ComponentChild[] {
  const outer: { token: Token; siblings: ComponentChild[] }[] = [];
  let children: ComponentChild[] = [];
  for (const token of tokens) {
    const parent = token.nesting === -1 ? outer.pop() : undefined;
    if (parent) {
      parent.siblings.push(container(parent.token, children));
      children = parent.siblings;
    } else if (token.nesting === 1) {
      outer.push({ token, siblings: children });
      children = [];
    } else {
      children.push(leaf(token, references));
    }
  }
  return children;
}

/** Preact skips an element that it has seen, so a settled block costs nothing to draw again. */
const drawn = new WeakMap<Block, ComponentChild>();

function drawBlock(block: Block, references: References): ComponentChild {
  if (!drawn.has(block)) {
    markTasks(block);
    drawn.set(block, draw(block, references)[0]);
  }
  return drawn.get(block);
}

export function Markdown({ text }: { text: string }): VNode {
  const [parser] = useState(() => new StreamParser());
  return useMemo(() => {
    const blocks = parser.parse(text).map((block) => drawBlock(block, parser.references));
    // In groups, which the browser skips while they are out of view.
    const groups = Array.from({ length: Math.ceil(blocks.length / GROUP_SIZE) }, (_, index) => (
      <div class="blocks">{blocks.slice(index * GROUP_SIZE, (index + 1) * GROUP_SIZE)}</div>
    ));
    return <div class="markdown">{groups}</div>;
  }, [parser, text]);
}
