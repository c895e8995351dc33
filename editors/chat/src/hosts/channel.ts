import { JSONRPCClient, type JSONRPCRequest, type JSONRPCResponse } from "json-rpc-2.0";
import type { ClientRequests, Empty, Handshake, Requester, ServerNotifications } from "../protocol";
import type { HostNotifications, HostRequests } from "../protocol/bridge";

interface OtherRequests extends HostRequests {
  initialize: { params: Handshake & { clientInfo: { name: string } }; result: Handshake };
}
type Notifications = ServerNotifications & HostNotifications;

export type Incoming = JSONRPCRequest | JSONRPCResponse;

/** Typed JSON-RPC over a WebSocket or a webview's message port. */
export class Channel {
  private readonly client: JSONRPCClient;
  private readonly listeners = new Map<string, (params: never) => void>();

  constructor(send: (message: unknown) => void) {
    this.client = new JSONRPCClient(send);
  }

  readonly request: Requester<ClientRequests> & Requester<OtherRequests> = (
    method: string,
    params: object,
  ) => Promise.resolve(this.client.request(method, params) as PromiseLike<never>);

  notify(method: "initialized", params: Empty): void {
    this.client.notify(method, params);
  }

  on<M extends keyof Notifications>(method: M, listener: (params: Notifications[M]) => void): void {
    this.listeners.set(method, listener);
  }

  receive(message: Incoming): void {
    if ("method" in message) this.listeners.get(message.method)?.(message.params as never);
    else this.client.receive(message);
  }

  abandonRequests(reason: string): void {
    this.client.rejectAllPendingRequests(reason);
  }
}
