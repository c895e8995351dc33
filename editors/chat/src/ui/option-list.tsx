import { Check } from "lucide";
import type { VNode } from "preact";
import { useLayoutEffect, useRef } from "preact/hooks";
import { Icon } from "./buttons";

interface OptionListProps {
  id: string;
  label: string;
  options: { label: string; detail?: string; current?: boolean }[];
  active: number;
  onPick: (index: number) => void;
}

/** The list of a combo box. Focus stays in the text field, which handles the keys. */
export function OptionList({ id, label, options, active, onPick }: OptionListProps): VNode {
  const list = useRef<HTMLUListElement>(null);
  useLayoutEffect(() => {
    list.current?.children[active]?.scrollIntoView({ block: "nearest" });
  }, [active]);
  return (
    <ul
      ref={list}
      id={id}
      class="options"
      role="listbox"
      aria-label={label}
      onMouseDown={(event) => event.preventDefault()}
    >
      {options.map((option, index) => (
        <li
          id={`${id}-${index}`}
          role="option"
          aria-selected={index === active}
          title={option.detail}
          onClick={() => onPick(index)}
        >
          <span class="clip">{option.label}</span>
          <span class="clip muted grow">{option.detail}</span>
          {option.current && <Icon icon={Check} label="current" />}
        </li>
      ))}
    </ul>
  );
}
