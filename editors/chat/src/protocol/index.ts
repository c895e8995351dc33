// The wire contract, as both clients use it. Nothing here touches the DOM, Node or VS Code.

import type { Capabilities, Node, Protocol } from "./generated/types";
import { PROTOCOL_VERSION } from "./generated/version";

export type * from "./generated/types";

export type ClientRequests = Protocol["methods"]["clientRequests"];
export type ServerRequests = Protocol["methods"]["serverRequests"];
export type ServerNotifications = {
  [
    M in keyof Protocol["methods"]["serverNotifications"]
  ]: Protocol["methods"]["serverNotifications"][M]["params"];
};

/** Calls one method of a table such as {@link ClientRequests}. */
export type Requester<Table extends Record<keyof Table, { params: unknown; result: unknown }>> = <
  M extends keyof Table & string,
>(
  method: M,
  params: Table[M]["params"],
) => Promise<Table[M]["result"]>;

export type NodeKind = keyof Protocol["nodes"];
export type NodeOf<K extends NodeKind> = Node & { kind: K; data: Protocol["nodes"][K] };

function isKind<K extends NodeKind>(node: Node, kind: K): node is NodeOf<K> {
  return node.kind === kind;
}

/** Whether the agent waits for a person to answer this node. */
export function awaitsAnswer(node: Node): boolean {
  if (isKind(node, "approval")) return node.data.outcome == null;
  return isKind(node, "question") && node.data.answers == null;
}

export interface Handshake {
  capabilities: { experimental?: { dsh?: Capabilities } };
}

/** The `capabilities` of an `initialize` request. */
export function offer(flags: Omit<Capabilities, "version">): Handshake["capabilities"] {
  return { experimental: { dsh: { version: PROTOCOL_VERSION, ...flags } } };
}

/** Throws unless the server that sent this `initialize` result speaks our version. */
export function checkVersion({ capabilities }: Handshake): void {
  const version = capabilities.experimental?.dsh?.version;
  if (version === PROTOCOL_VERSION) return;
  if (version === undefined) throw new Error("This program is not a dsh server.");
  const outdated = version < PROTOCOL_VERSION ? "the server" : "this client";
  throw new Error(
    `The server speaks protocol version ${version}, and this client version ${PROTOCOL_VERSION}. Update ${outdated}.`,
  );
}

export function messageOf(error: unknown): string {
  return error instanceof Error ? error.message : String(error);
}

/** The stable code of a refusal, such as `SESSION_BUSY`. */
export function codeOf(error: unknown): string | undefined {
  return (error as { data?: { code?: string } } | undefined)?.data?.code;
}
