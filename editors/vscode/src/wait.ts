import type * as vscode from "vscode";

/** Waits until `holds`, which is tried at once and after each `event`. False if time ran out. */
export function waitUntil(
  holds: () => boolean,
  event: vscode.Event<unknown>,
  limitMs: number,
): Promise<boolean> {
  if (holds()) return Promise.resolve(true);
  return new Promise((resolve) => {
    const finish = (held: boolean): void => {
      listener.dispose();
      clearTimeout(timer);
      resolve(held);
    };
    const listener = event(() => holds() && finish(true));
    const timer = setTimeout(finish, limitMs, false);
  });
}

/** Runs `work` at once, and for the calls of the next `restMs`, once more when they are over. */
export function throttled(restMs: number, work: () => void): () => void {
  let state: "idle" | "resting" | "due" = "idle";
  const run = (): void => {
    state = "resting";
    setTimeout(() => (state === "due" ? run() : (state = "idle")), restMs);
    work();
  };
  return () => (state === "idle" ? run() : void (state = "due"));
}
