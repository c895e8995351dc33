import MarkdownIt, { type Env, type Token } from "markdown-it";

/** Raw HTML stays text. Links are judged where they are drawn. */
function parser(): InstanceType<typeof MarkdownIt> {
  const markdown = new MarkdownIt({ html: false, linkify: true });
  markdown.linkify.set({ fuzzyLink: false, fuzzyEmail: false });
  markdown.validateLink = () => true;
  return markdown;
}

// Inline text is parsed apart, so that a long list or table redoes only the item that grew.
const blockParser = parser();
blockParser.core.ruler.disable(["inline", "linkify", "text_join"]);
const inlineParser = parser();

export type References = Env["references"];

export function parseInline(text: string, references: References): Token[] {
  return inlineParser.parseInline(text, { references })[0]?.children ?? [];
}

/** The tokens of one top-level block. */
export type Block = Token[];

/** More text can still change the last block, or merge it into the one before. */
const OPEN_BLOCKS = 2;

function splitBlocks(tokens: Token[]): Block[] {
  const blocks: Block[] = [];
  for (const token of tokens) {
    if (token.level === 0 && token.nesting >= 0) blocks.push([]);
    blocks.at(-1)?.push(token);
  }
  return blocks;
}

function offsetOfLine(text: string, line: number): number {
  const lineEnd = /\r\n?|\n/g;
  for (let passed = 0; passed < line; passed++) lineEnd.exec(text);
  return lineEnd.lastIndex;
}

/** Parses a growing text. Finished blocks keep their identity, so a delta costs what it adds. */
export class StreamParser {
  /** The link definitions of the text that was parsed last. */
  references: References;
  private settled: Block[] = [];
  private settledText = "";

  parse(text: string): Block[] {
    if (!text.startsWith(this.settledText)) this.forget();
    const tail = text.slice(this.settledText.length);
    const env: Env = {};
    const blocks = splitBlocks(blockParser.parse(tail, env));
    this.references = env.references;
    if (env.references) {
      // A link definition bears on every block, so nothing settles.
      const whole = this.settled.length === 0 ? blocks : splitBlocks(blockParser.parse(text, {}));
      this.forget();
      return whole;
    }
    const all = [...this.settled, ...blocks];
    const firstOpenLine = blocks.at(-OPEN_BLOCKS)?.[0]?.map?.[0];
    if (firstOpenLine) {
      this.settled = all.slice(0, -OPEN_BLOCKS);
      this.settledText = text.slice(0, this.settledText.length + offsetOfLine(tail, firstOpenLine));
    }
    return all;
  }

  private forget(): void {
    this.settled = [];
    this.settledText = "";
  }
}
