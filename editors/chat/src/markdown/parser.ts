import MarkdownIt, { type Env, type Token } from "markdown-it";

/** Raw HTML stays text. Links are judged where they are drawn. */
const markdown = new MarkdownIt({ html: false, linkify: true });
markdown.linkify.set({ fuzzyLink: false, fuzzyEmail: false });
markdown.validateLink = () => true;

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
  private settled: Block[] = [];
  private settledText = "";

  parse(text: string): Block[] {
    if (!text.startsWith(this.settledText)) this.forget();
    const tail = text.slice(this.settledText.length);
    const env: Env = {};
    const blocks = splitBlocks(markdown.parse(tail, env));
    if (env.references) {
      // A link definition bears on every block, so nothing settles.
      const whole = this.settled.length === 0 ? blocks : splitBlocks(markdown.parse(text, {}));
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
