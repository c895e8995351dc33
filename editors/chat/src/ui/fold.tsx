import { ChevronRight } from "lucide";
import type { ComponentChildren, VNode } from "preact";
import { useState } from "preact/hooks";
import { Icon } from "./buttons";

interface FoldProps {
  class: string;
  summary: ComponentChildren;
  /** Holds until the user opens or closes the fold. */
  openAtFirst?: boolean;
  children: ComponentChildren;
}

/** A disclosure whose body is drawn only while it is open. */
export function Fold({ class: variant, summary, openAtFirst = false, children }: FoldProps): VNode {
  const [chosen, setChosen] = useState<boolean>();
  const open = chosen ?? openAtFirst;
  const toggle = (event: Event): void => {
    // A link in the summary has taken the click.
    if (event.defaultPrevented) return;
    event.preventDefault();
    setChosen(!open);
  };
  return (
    <details class={`fold ${variant}`} open={open}>
      <summary onClick={toggle}>
        {summary}
        <span class="chevron">
          <Icon icon={ChevronRight} />
        </span>
      </summary>
      {open && children}
    </details>
  );
}
