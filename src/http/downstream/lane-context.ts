import { Request } from '../../fields/request.js';
import type { Dispatcher } from '../../pipeline/dispatcher.js';
import type { Exchange } from '../../pipeline/exchange.js';
import type { Client } from '../../pipeline/transport.js';
import { admittedHeaders } from '../header-rules.js';
import type { ClientAddressResolver } from './client-address.js';
import type { Connection } from './connection.js';

export interface ParsedRequest {
  method: string;
  target: string;
  lines: string[];
  body: Request['body'];
  /** Left out, it is 1.1. */
  version?: string;
}

/** Takes over a connection as a stream. `isNew` says that it has carried no request yet. */
export interface StreamLane {
  adopt(connection: Connection, isNew: boolean): void;
}

/** Where the lanes meet: from here on, nothing can tell which one a request came by. */
export class LaneContext {
  dispatcher: Dispatcher;
  addresses: ClientAddressResolver;
  /** The gateway is stopping, so each answer closes its connection. */
  draining = false;

  constructor(dispatcher: Dispatcher, addresses: ClientAddressResolver) {
    this.dispatcher = dispatcher;
    this.addresses = addresses;
  }

  /** The caller starts the exchange. */
  admit({ method, target, lines, body, version }: ParsedRequest, connection: Connection, client: Client): Exchange {
    connection.enter('working');
    const headers = admittedHeaders(lines, connection.peer.trusted);
    if (connection.secure && headers.get('x-forwarded-proto') === undefined)
      headers.append('X-Forwarded-Proto', 'https');
    const sender = this.addresses.sender(connection.peer, headers);
    const request = new Request(method, target, headers, sender, body);
    if (version) request.version = version;
    return this.dispatcher.exchange(request, client);
  }
}
