import type { VNode } from "preact";
import { useLayoutEffect, useRef } from "preact/hooks";
import type { Completion, SendMode } from "../protocol";
import { ContextChips, Controls, SendButtons } from "./composer-parts";
import { useChat, useSession } from "./context";
import { readImage } from "./images";
import { ALT, arrowTarget, consume, isComposing } from "./keys";
import { MeterView } from "./meter";
import { OptionList } from "./option-list";
import { Picker } from "./picker";
import { useCompletion } from "./use-completion";

export function Composer(): VNode {
  const chat = useChat();
  const session = useSession();
  const completion = useCompletion();
  const field = useRef<HTMLTextAreaElement>(null);
  const { draft, running } = session;
  const picker = chat.picker.value;

  const focusRequests = chat.focusRequests.value;
  useLayoutEffect(() => {
    // In an editor, a chat that opens beside the code must not take the keys from it.
    if (document.hasFocus() || !chat.host.editor) field.current?.focus();
  }, [chat, focusRequests]);
  useLayoutEffect(() => {
    const onFocus = (): void => {
      if (document.activeElement === document.body && getSelection()?.isCollapsed)
        field.current?.focus();
    };
    addEventListener("focus", onFocus);
    return () => removeEventListener("focus", onFocus);
  }, []);

  const submit = (mode: SendMode): void => {
    if (draft.isEmpty.value || chat.host.link.value.state !== "up") return;
    completion.close();
    chat.attempt(chat.submit(session, mode));
    field.current?.focus();
  };

  const addImages = (files: Iterable<File>): void =>
    chat.attempt(
      Promise.all([...files].map(readImage)).then((images) => draft.restore({ images })),
    );

  const onTransfer = (event: Event, transfer: DataTransfer | null): void => {
    // Office programs put a picture of the copied text beside the text.
    if (!transfer?.files.length || transfer.types.includes("text/rtf")) return;
    consume(event);
    addImages(transfer.files);
  };

  const accept = (item: Completion | undefined): void => {
    const input = field.current;
    if (!input || !item) return;
    const text = item.kind === "folder" ? item.insertText : `${item.insertText.trimEnd()} `;
    input.setRangeText(text, item.start, input.selectionStart, "end");
    draft.text.value = input.value;
    if (item.kind === "folder" || item.kind === "command")
      completion.update(input.value, input.selectionStart);
    else completion.close();
  };

  /** Returns whether the completion list took the key. */
  const completionKey = (event: KeyboardEvent, input: HTMLTextAreaElement): boolean => {
    const item = completion.items[completion.active];
    if (!item) return false;
    const target = arrowTarget(event, completion.active, completion.items.length);
    const typed = input.value.slice(item.start, input.selectionStart);
    // Enter sends what is already whole, and what the list has not caught up with.
    const adds =
      completion.text === input.value &&
      typed !== item.insertText.trim() &&
      (typed !== "" || completion.active > 0);
    if (target !== undefined) completion.setActive(target);
    else if (event.key === "Escape") completion.close();
    else if (!event.shiftKey && (event.key === "Tab" || (event.key === "Enter" && adds)))
      accept(item);
    else return false;
    return true;
  };

  /** Walks the history from an empty composer, or from an entry that is still unedited. */
  const historyKey = (
    event: KeyboardEvent,
    { value, selectionStart }: HTMLTextAreaElement,
  ): boolean => {
    const entries = [...chat.history.value, ""];
    const index = entries.lastIndexOf(value);
    const up = event.key === "ArrowUp" && !value.slice(0, selectionStart).includes("\n");
    const down = event.key === "ArrowDown" && !value.slice(selectionStart).includes("\n");
    const entry =
      index >= 0 && (up || down) && !event.shiftKey ? entries[index + (up ? -1 : 1)] : undefined;
    if (entry !== undefined) draft.text.value = entry;
    return entry !== undefined;
  };

  const onKeyDown = (event: KeyboardEvent): void => {
    const input = field.current;
    if (!input || isComposing(event)) return;
    if (completionKey(event, input) || historyKey(event, input)) return consume(event);
    if (event.key === "Enter" && !event.shiftKey) submit(event.altKey ? "steer" : "followup");
    else if (event.key === "Escape" && running.value) chat.attempt(session.stop());
    else return;
    consume(event);
  };

  const completing = completion.items.length > 0;
  return (
    <div
      class="composer"
      onDragOver={(event) => event.preventDefault()}
      onDrop={(event) => onTransfer(event, event.dataTransfer)}
    >
      {picker && <Picker key={picker} {...picker} />}
      {completing && (
        <div class="popup">
          <OptionList
            id="completions"
            label="Completions"
            options={completion.items}
            active={completion.active}
            onPick={(index) => accept(completion.items[index])}
          />
        </div>
      )}
      <div class="field">
        <ContextChips />
        <textarea
          ref={field}
          rows={2}
          aria-label="Message"
          aria-autocomplete="list"
          aria-controls={completing ? "completions" : undefined}
          aria-activedescendant={completing ? `completions-${completion.active}` : undefined}
          placeholder={running.value ? `Enter queues, ${ALT}Enter steers, Esc stops` : "Ask dsh"}
          value={draft.text.value}
          onInput={({ currentTarget: input }) => {
            draft.text.value = input.value;
            completion.update(input.value, input.selectionStart);
          }}
          onKeyDown={onKeyDown}
          onKeyUp={(event) =>
            ["ArrowLeft", "ArrowRight", "Home", "End"].includes(event.key) && completion.close()
          }
          onPaste={(event) => onTransfer(event, event.clipboardData)}
          onClick={completion.close}
          onBlur={completion.close}
        />
        <SendButtons onSubmit={submit} onImages={addImages} />
      </div>
      <div class="settings">
        <Controls />
        <MeterView />
      </div>
    </div>
  );
}
