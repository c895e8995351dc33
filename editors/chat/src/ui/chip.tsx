import { File, X } from "lucide";
import type { VNode } from "preact";
import type { Attachment, Image } from "../protocol";
import { attachmentLabel } from "../text";
import { FileLink, Icon, IconButton } from "./buttons";

export function FileChip({ file, onRemove }: { file: Attachment; onRemove?: () => void }): VNode {
  const label = attachmentLabel(file);
  return (
    <span class="chip">
      <Icon icon={File} />
      <FileLink target={file.uri} line={file.range && file.range.start.line + 1}>
        {label}
      </FileLink>
      {onRemove && <IconButton icon={X} label={`Remove ${label}`} onClick={onRemove} />}
    </span>
  );
}

export function ImageChip({ image, onRemove }: { image: Image; onRemove?: () => void }): VNode {
  return (
    <span class="chip image">
      <img src={`data:${image.mimeType};base64,${image.data}`} alt="Attached image" />
      {onRemove && <IconButton icon={X} label="Remove image" onClick={onRemove} />}
    </span>
  );
}
