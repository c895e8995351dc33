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
