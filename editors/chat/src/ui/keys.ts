const isMac = navigator.userAgent.includes("Mac");

export const MOD = isMac ? "⌘" : "Ctrl+";
export const ALT = isMac ? "⌥" : "Alt+";

export function hasMod(event: KeyboardEvent): boolean {
  return isMac ? event.metaKey : event.ctrlKey;
}

/** Safari ends the composition before it reports the Enter that did so; only the key code tells. */
export function isComposing(event: KeyboardEvent): boolean {
  // eslint-disable-next-line @typescript-eslint/no-deprecated
  return event.isComposing || event.keyCode === 229;
}

/** Keeps a handled key from the browser, and from VS Code, which listens on the window. */
export function consume(event: Event): void {
  event.preventDefault();
  event.stopPropagation();
}

/** The index that an arrow key moves to in a list, wrapping around. */
export function arrowTarget(
  event: KeyboardEvent,
  index: number,
  length: number,
): number | undefined {
  const step = { ArrowDown: 1, ArrowUp: -1 }[event.key];
  return step && length > 0 ? (index + step + length) % length : undefined;
}
