import type { Node, Renderer } from "../protocol";

/** A plugin's way to draw one node kind: it fills the element, which starts empty. */
export type Draw = (node: Node, element: HTMLElement) => void;

async function load({ kind, source }: Renderer): Promise<[string, Draw][]> {
  const url = URL.createObjectURL(new Blob([source], { type: "text/javascript" }));
  try {
    const module = (await import(url)) as { default: Draw };
    return [[kind, module.default]];
  } catch (error) {
    console.error(
      `The renderer for "${kind}" did not load, so those nodes show their text.`,
      error,
    );
    return [];
  } finally {
    URL.revokeObjectURL(url);
  }
}

export async function loadRenderers(renderers: Renderer[]): Promise<Map<string, Draw>> {
  return new Map((await Promise.all(renderers.map(load))).flat());
}
