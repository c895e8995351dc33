// Draws Markdown tokens as elements. No HTML is parsed, so text cannot become markup.

import type { Token } from "markdown-it";
import { type ComponentChild, h, type VNode } from "preact";
import { useMemo, useState } from "preact/hooks";
import { decodePercents, webUrl } from "../text";
import { FileLink } from "../ui/buttons";
import { CodeBlock } from "./code-block";
import { type Block, StreamParser } from "./parser";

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

function listItem(children: ComponentChild[]): VNode {
  const [first, ...rest] = children.flat();
  const mark = typeof first === "string" ? TASK.exec(first)?.[1] : undefined;
  if (typeof first !== "string" || mark === undefined) return <li>{children}</li>;
  const state = mark === " " ? "open" : /x/i.test(mark) ? "done" : "started";
  return (
    <li class={`task ${state}`}>
      <span class="task-box" role="img" aria-label={state} />
      {first.replace(TASK, "")}
      {rest}
    </li>
  );
}

function attribute(token: Token, name: string): string {
  return String(token.attrGet(name) ?? "");
}

function container(token: Token, children: ComponentChild[]): ComponentChild {
  if (token.hidden) return children.flat();
  switch (token.tag) {
    case "a":
      return link(attribute(token, "href"), children);
    case "li":
      return listItem(children);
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

function leaf(token: Token): ComponentChild {
  const { content } = token;
  switch (token.type) {
    case "inline":
      return draw(token.children ?? []);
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

function draw(tokens: Token[]): ComponentChild[] {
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
      children.push(leaf(token));
    }
  }
  return children;
}

/** Preact skips an element that it has seen, so a settled block costs nothing to draw again. */
const drawn = new WeakMap<Block, ComponentChild>();

function drawBlock(block: Block): ComponentChild {
  if (!drawn.has(block)) drawn.set(block, draw(block)[0]);
  return drawn.get(block);
}

export function Markdown({ text }: { text: string }): VNode {
  const [parser] = useState(() => new StreamParser());
  return useMemo(
    () => <div class="markdown">{parser.parse(text).map(drawBlock)}</div>,
    [parser, text],
  );
}
