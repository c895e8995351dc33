import { batch, computed, signal } from "@preact/signals";
import type { Attachment, ContentBlock, Image } from "../protocol";

export interface Prompt {
  text: string;
  attachments: Attachment[];
  images: Image[];
}

export function contentOf({ text, attachments, images }: Prompt): ContentBlock[] {
  return [
    ...(text.trim() === "" ? [] : [{ type: "text" as const, text }]),
    ...attachments.map((attachment) => ({ type: "file" as const, ...attachment })),
    ...images.map((image) => ({ type: "image" as const, ...image })),
  ];
}

export function promptOf(content: ContentBlock[]): Prompt {
  return {
    text: content.flatMap((block) => (block.type === "text" ? block.text : [])).join("\n\n"),
    attachments: content.flatMap((block) =>
      block.type === "file" ? { uri: block.uri, range: block.range } : [],
    ),
    images: content.filter((block) => block.type === "image"),
  };
}

/** What the user has put in one session's composer. */
export class Draft {
  readonly text = signal("");
  readonly attachments = signal<Attachment[]>([]);
  readonly images = signal<Image[]>([]);
  readonly isEmpty = computed(
    () =>
      this.text.value.trim() === "" &&
      this.attachments.value.length + this.images.value.length === 0,
  );

  attach(attachments: Attachment[]): void {
    const all = [...this.attachments.value, ...attachments];
    this.attachments.value = [...new Map(all.map((each) => [JSON.stringify(each), each])).values()];
  }

  take(): Prompt {
    const prompt = {
      text: this.text.value,
      attachments: this.attachments.value,
      images: this.images.value,
    };
    batch(() => {
      this.text.value = "";
      this.attachments.value = [];
      this.images.value = [];
    });
    return prompt;
  }

  /** Puts an unsent prompt back, ahead of whatever was typed since. */
  restore({ text = "", attachments = [], images = [] }: Partial<Prompt>): void {
    batch(() => {
      this.text.value = [text, this.text.value].filter((part) => part !== "").join("\n\n");
      this.attach(attachments);
      this.images.value = [...images, ...this.images.value];
    });
  }
}
