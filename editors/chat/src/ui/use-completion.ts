import { useRef, useState } from "preact/hooks";
import type { Completion } from "../protocol";
import { useChat, useSession } from "./context";

/** The text before the cursor is a command line, or ends in a mention. */
const COMPLETABLE = /^\/[^\n]*$|(^|\s)@("[^"\n]*|\S*)$/;
const NOTHING = { items: [] as Completion[], text: "" };

export interface Completer {
  items: Completion[];
  /** The text that `items` were found for. */
  text: string;
  active: number;
  setActive: (index: number) => void;
  /** Asks the server what fits at the cursor. */
  update: (text: string, cursor: number) => void;
  close: () => void;
}

export function useCompletion(): Completer {
  const chat = useChat();
  const session = useSession();
  const [found, setFound] = useState(NOTHING);
  const [active, setActive] = useState(0);
  const newest = useRef(0);

  const close = (): void => {
    newest.current++;
    setFound(NOTHING);
  };
  const update = (text: string, cursor: number): void => {
    if (!COMPLETABLE.test(text.slice(0, cursor))) return close();
    const ticket = ++newest.current;
    chat.request("dsh/complete", { sessionId: session.id, text, cursor }).then(({ items }) => {
      if (ticket !== newest.current) return;
      setFound({ items, text });
      setActive(0);
    }, close);
  };
  return { ...found, active, setActive, update, close };
}
