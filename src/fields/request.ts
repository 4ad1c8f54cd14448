import { Buffer } from 'node:buffer';
import type { Readable } from 'node:stream';
import ipaddr from 'ipaddr.js';
import type { Headers, Inbound, Server, Unreadable } from '../sdk/index.js';
import type { RequestTrace } from '../telemetry/tracing/request-trace.js';
import type { Branch } from './document.js';

/** A body that is still on its way. */
export interface BodyStream {
  readonly length: number | undefined;
  /** Sends 100 Continue if the client expects it. The stream closes early if the client disconnects. */
  open(): Readable;
}

export interface Sender {
  /** The other end of the connection. */
  readonly peer: string;
  /** The client behind any trusted proxies. */
  readonly ip: string;
  /** The address as limits count it: an IPv6 client has a whole /64 to itself. */
  readonly network: string;
}

export function senderAt(ip: string, peer: string): Sender {
  if (!ipaddr.IPv6.isValid(ip)) return { peer, ip, network: ip };
  return { peer, ip, network: `${new ipaddr.IPv6([...ipaddr.IPv6.parse(ip).parts.slice(0, 4), 0, 0, 0, 0])}/64` };
}

const NO_SERVERS: readonly Server[] = [];

/** The `Inbound` that both lanes build. It also caches what routing and fields derive from the request. */
export class Request implements Inbound {
  readonly method: string;
  target: string;
  readonly headers: Headers;
  readonly sender: Sender;
  body: Buffer | BodyStream | undefined;
  /** The client's HTTP version. */
  version = '1.1';
  /** See `Subrequest.endBy`. */
  endBy: number | undefined;
  path = '';
  params: Record<string, string> | undefined;
  servers = NO_SERVERS;
  abandoned = false;
  shed = false;
  id: string | undefined;
  trace: RequestTrace | undefined;
  /** Fields keep what they have parsed here. */
  bodyDocument: Branch | undefined;
  queryDocument: Branch | undefined;
  user: string | undefined;
  /** Set once the account has been looked up. `id` is an error if that failed. */
  account: { id: string | undefined | Unreadable } | undefined;

  /** The claims of the request's JWT; empty without a valid one. */
  claims: object | undefined;
  /** The value of the visitor cookie that the response must set. */
  newVisitor: string | undefined;
  /** The route that it has found. A request for an endpoint has none. */
  route: object | undefined;
  /** Set when a step of another route has refused it. */
  screenRefusal: object | undefined;
  #outgoing: Headers | undefined;

  constructor(method: string, target: string, headers: Headers, sender: Sender, body: Request['body']) {
    this.method = method;
    this.target = target;
    this.headers = headers;
    this.sender = sender;
    this.body = body;
  }

  get ip(): string {
    return this.sender.ip;
  }

  get peer(): string {
    return this.sender.peer;
  }

  get bytes(): Buffer | undefined {
    return Buffer.isBuffer(this.body) ? this.body : undefined;
  }

  get host(): string {
    return (this.headers.get('host') ?? '').toLowerCase().replace(/\.?(?::\d*)?$/, '');
  }

  get hasBody(): boolean {
    return this.body !== undefined;
  }

  get outgoing(): Headers {
    this.#outgoing ??= this.headers.endToEnd();
    return this.#outgoing;
  }
}
