import type { VNode } from "preact";
import { useLayoutEffect, useRef, useState } from "preact/hooks";
import { Markdown } from "../markdown/markdown";
import type { Choice } from "../protocol";
import { useChat, useSession } from "./context";
import { arrowTarget, consume, isComposing } from "./keys";
import { OptionList } from "./option-list";

/** Offers the choices that a command returned, and runs the chosen one. */
export function Picker({ title, choices }: { title: string; choices: Choice[] }): VNode {
  const chat = useChat();
  const session = useSession();
  const input = useRef<HTMLInputElement>(null);
  const [filter, setFilter] = useState("");
  const [active, setActive] = useState(
    Math.max(
      0,
      choices.findIndex((choice) => choice.current),
    ),
  );
  useLayoutEffect(() => input.current?.focus(), []);

  const matches = choices.filter(({ label, description = "" }) =>
    `${label} ${description}`.toLowerCase().includes(filter.toLowerCase()),
  );
  const close = (): void => {
    chat.picker.value = undefined;
  };
  const finish = (choice: Choice | undefined): void => {
    close();
    chat.focusComposer();
    if (choice) chat.attempt(chat.run(session, choice.line));
  };
  const onKeyDown = (event: KeyboardEvent): void => {
    if (isComposing(event)) return;
    const target = arrowTarget(event, active, matches.length);
    if (target !== undefined) setActive(target);
    else if (event.key === "Enter") finish(matches[active]);
    else if (event.key === "Escape") finish(undefined);
    else return;
    consume(event);
  };
  return (
    <div class="popup picker" role="dialog" aria-label={title}>
      <Markdown text={title} />
      <input
        ref={input}
        role="combobox"
        aria-label="Filter choices"
        aria-expanded
        aria-controls="choices"
        aria-activedescendant={`choices-${active}`}
        placeholder="Filter"
        value={filter}
        onInput={(event) => {
          setFilter(event.currentTarget.value);
          setActive(0);
        }}
        onKeyDown={onKeyDown}
        onBlur={close}
      />
      <OptionList
        id="choices"
        label="Choices"
        options={matches.map((choice) => ({ ...choice, detail: choice.description }))}
        active={active}
        onPick={(index) => finish(matches[index])}
      />
    </div>
  );
}
