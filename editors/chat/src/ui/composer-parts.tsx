import { ArrowUp, ChevronDown, Eye, ImagePlus, Square } from "lucide";
import type { VNode } from "preact";
import { useRef } from "preact/hooks";
import type { SendMode } from "../protocol";
import { attachmentLabel, isEmptyRange } from "../text";
import { Icon, IconButton } from "./buttons";
import { FileChip, ImageChip } from "./chip";
import { useChat, useSession } from "./context";
import { IMAGE_TYPES } from "./images";
import { ALT } from "./keys";

/** The file and selection that the agent is told of unasked. A click attaches them. */
function ActiveChip(): VNode | null {
  const active = useChat().host.editor?.active.value;
  const { draft } = useSession();
  if (!active) return null;
  const file = {
    uri: active.uri,
    range: active.selection && !isEmptyRange(active.selection) ? active.selection : undefined,
  };
  const label = attachmentLabel(file);
  if (
    draft.attachments.value.some(
      (other) => other.uri === file.uri && attachmentLabel(other) === label,
    )
  )
    return null;
  return (
    <button
      type="button"
      class="chip active"
      aria-label={`Attach ${label}`}
      title="dsh knows that you are here. Click to attach it."
      onClick={() => draft.attach([file])}
    >
      <Icon icon={Eye} />
      <span class="clip">{label}</span>
    </button>
  );
}

export function ContextChips(): VNode {
  const { attachments, images } = useSession().draft;
  return (
    <div class="chips">
      {attachments.value.map((file, index) => (
        <FileChip
          file={file}
          onRemove={() => (attachments.value = attachments.value.toSpliced(index, 1))}
        />
      ))}
      {images.value.map((image, index) => (
        <ImageChip
          image={image}
          onRemove={() => (images.value = images.value.toSpliced(index, 1))}
        />
      ))}
      <ActiveChip />
    </div>
  );
}

export function Controls(): VNode {
  const chat = useChat();
  const session = useSession();
  return (
    <>
      {session.state.value.controls.map(({ id, label, value, line }) => (
        <button
          key={id}
          type="button"
          class="quiet"
          title={label}
          aria-label={`${label}: ${value}`}
          aria-haspopup="dialog"
          onClick={() => chat.attempt(chat.run(session, line))}
        >
          <span class="clip">{value}</span>
          <Icon icon={ChevronDown} />
        </button>
      ))}
    </>
  );
}

interface SendButtonsProps {
  onSubmit: (mode: SendMode) => void;
  onImages: (files: Iterable<File>) => void;
}

export function SendButtons({ onSubmit, onImages }: SendButtonsProps): VNode {
  const chat = useChat();
  const session = useSession();
  const chooser = useRef<HTMLInputElement>(null);
  const ready = !session.draft.isEmpty.value && chat.host.link.value.state === "up";
  const running = session.running.value;
  return (
    <div class="send-buttons">
      <input
        ref={chooser}
        type="file"
        hidden
        multiple
        accept={IMAGE_TYPES.join()}
        onChange={({ currentTarget: input }) => {
          onImages(input.files ?? []);
          input.value = "";
        }}
      />
      <IconButton
        icon={ImagePlus}
        label="Attach an image"
        onClick={() => chooser.current?.click()}
      />
      <span class="grow" />
      {running && ready && (
        <>
          <button
            type="button"
            title={`Join the running turn (${ALT}Enter)`}
            onClick={() => onSubmit("steer")}
          >
            Steer
          </button>
          <button
            type="button"
            title="Send after this turn (Enter)"
            onClick={() => onSubmit("followup")}
          >
            Queue
          </button>
        </>
      )}
      {running ? (
        <IconButton
          key="stop"
          class="primary stop"
          icon={Square}
          label="Stop"
          onClick={() => chat.attempt(session.stop())}
        />
      ) : (
        <IconButton
          key="send"
          class="primary"
          icon={ArrowUp}
          label="Send"
          disabled={!ready}
          onClick={() => onSubmit("followup")}
        />
      )}
    </div>
  );
}
