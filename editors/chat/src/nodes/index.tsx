import type { ComponentType, VNode } from "preact";
import { useLayoutEffect, useRef, useState } from "preact/hooks";
import { Markdown } from "../markdown/markdown";
import type { Node, NodeKind, NodeOf } from "../protocol";
import type { Draw } from "../state/renderers";
import { useChat } from "../ui/context";
import { Approval } from "./approval";
import { Assistant, Command, Context, Notice, Reasoning, User } from "./messages";
import { Questions } from "./question";
import { Tool } from "./tool";

const builtIn: { [K in NodeKind]?: ComponentType<{ node: NodeOf<K> }> } = {
  user: User,
  assistant: Assistant,
  reasoning: Reasoning,
  tool: Tool,
  context: Context,
  approval: Approval,
  question: Questions,
  notice: Notice,
  command: Command,
};
const renderers = new Map(Object.entries(builtIn)) as Map<string, ComponentType<{ node: Node }>>;

function Fallback({ node }: { node: Node }): VNode {
  return (
    <section class="card padded" aria-label={node.kind}>
      <Markdown text={node.text} />
    </section>
  );
}

function PluginNode({ node, draw }: { node: Node; draw: Draw }): VNode {
  const ref = useRef<HTMLDivElement>(null);
  const [broken, setBroken] = useState(false);
  useLayoutEffect(() => {
    if (!ref.current) return;
    ref.current.replaceChildren();
    try {
      draw(node, ref.current);
    } catch (error) {
      console.error(`The renderer for "${node.kind}" failed, so the node shows its text.`, error);
      setBroken(true);
    }
  }, [node, draw]);
  return broken ? <Fallback node={node} /> : <div ref={ref} />;
}

/** Draws a node with a plugin's renderer, a built-in one, or else as Markdown. */
export function NodeView({ node }: { node: Node }): VNode {
  const draw = useChat().renderers.value.get(node.kind);
  const Renderer = renderers.get(node.kind) ?? Fallback;
  return draw ? <PluginNode node={node} draw={draw} /> : <Renderer node={node} />;
}
