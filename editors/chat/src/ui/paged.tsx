import type { ComponentChild, VNode } from "preact";
import { useState } from "preact/hooks";

interface PagedProps<T> {
  items: T[];
  atFirst: number;
  /** In the plural. */
  noun: string;
  children: (item: T, index: number) => ComponentChild;
}

/** The start of a list that may be very long, with a button that doubles it. */
export function Paged<T>({ items, atFirst, noun, children }: PagedProps<T>): VNode {
  const [shown, setShown] = useState(atFirst);
  return (
    <>
      {items.slice(0, shown).map(children)}
      {items.length > shown && (
        <button type="button" class="quiet" onClick={() => setShown(shown * 2)}>
          Show more of the {items.length} {noun}
        </button>
      )}
    </>
  );
}
