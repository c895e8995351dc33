// Short labels, shared by the chat and the extension.

import type { Attachment, Range } from "./protocol";

export function plural(count: number, noun: string): string {
  return `${count} ${noun}${count === 1 ? "" : "s"}`;
}

export function linesOf(text: string): string[] {
  return text === "" ? [] : text.replace(/\r?\n$/, "").split(/\r?\n/);
}

export function isEmptyRange({ start, end }: Range): boolean {
  return start.line === end.line && start.character === end.character;
}

/** The last line that a range covers any of, from 0. */
export function lastLine({ start, end }: Range): number {
  return end.character === 0 && end.line > start.line ? end.line - 1 : end.line;
}

/** Undoes percent-encoding, and leaves text that has none or a broken one as it is. */
export function decodePercents(text: string): string {
  try {
    return decodeURIComponent(text);
  } catch {
    return text;
  }
}

/** The path of a file URI, relative to `cwd` when it lies inside. */
export function displayPath(uri: string, cwd = ""): string {
  const path = decodePercents(uri.replace(/^file:\/\/(\/(?=[a-z](:|%3A)))?|^untitled:/i, ""));
  const folder = `${cwd.replaceAll("\\", "/")}/`;
  return cwd && path.startsWith(folder) ? path.slice(folder.length) : path;
}

export function baseName(path: string): string {
  return path.split(/[\\/]/).findLast((part) => part !== "") ?? path;
}

/** Such as `main.rs:3-7`. */
export function attachmentLabel({ uri, range }: Attachment): string {
  const name = baseName(displayPath(uri));
  if (!range) return name;
  const [first, last] = [range.start.line + 1, lastLine(range) + 1];
  return first === last ? `${name}:${first}` : `${name}:${first}-${last}`;
}

/** The URL, if it is of a kind that is safe to hand to a browser. */
export function webUrl(url: string): string | undefined {
  return /^(https?:\/\/|mailto:)/i.test(url) ? url : undefined;
}
