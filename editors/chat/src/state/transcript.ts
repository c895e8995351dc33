import { batch, type Signal, signal } from "@preact/signals";
import { awaitsAnswer, type Node, type NodePage, type ViewOp } from "../protocol";

/** However fast deltas arrive, the page is drawn at most this often. */
const DRAW_INTERVAL_MS = 30;

/** The loaded nodes of a conversation. Each is a signal, so a delta redraws one node. */
export class Transcript {
  readonly nodes = signal<Signal<Node>[]>([]);
  readonly hasMore = signal(false);
  /** The oldest approval or question that awaits an answer. */
  readonly pending = signal<Node | undefined>(undefined);
  private byId = new Map<string, Signal<Node>>();
  private queued: ViewOp[] = [];
  private timer: number | undefined;

  reset(page: NodePage): void {
    this.queued = [];
    this.byId = new Map();
    this.prepend(page);
  }

  prepend(page: NodePage): void {
    batch(() => {
      this.draw();
      const older = page.nodes.map((node) => [node.id, signal(node)] as const);
      this.byId = new Map([...older, ...this.byId]);
      this.hasMore.value = page.hasMore;
      this.publish();
    });
  }

  apply(ops: ViewOp[]): void {
    for (const op of ops) this.queued.push(op);
    if (this.timer === undefined) this.drawAndRest();
  }

  /** Draws the queued changes now. */
  flush(): void {
    batch(() => this.draw());
  }

  private drawAndRest(): void {
    this.timer = undefined;
    if (this.queued.length === 0) return;
    this.flush();
    this.timer = setTimeout(() => this.drawAndRest(), DRAW_INTERVAL_MS);
  }

  private draw(): void {
    const ops = this.queued.splice(0);
    for (const op of ops) {
      const id = op.op === "upsert" ? op.node.id : op.id;
      const known = this.byId.get(id);
      if (op.op === "remove") this.byId.delete(id);
      else if (op.op === "upsert" && !known) this.byId.set(id, signal(op.node));
      else if (known)
        known.value =
          op.op === "upsert" ? op.node : { ...known.peek(), text: known.peek().text + op.text };
    }
    if (ops.some((op) => op.op !== "append")) this.publish();
  }

  private publish(): void {
    const nodes = [...this.byId.values()];
    this.nodes.value = nodes;
    this.pending.value = nodes.find((node) => awaitsAnswer(node.peek()))?.peek();
  }
}
