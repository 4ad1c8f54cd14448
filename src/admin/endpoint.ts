import type { IncomingMessage } from 'node:http';
import type { AdminCall, AdminRoute, AdminRouteSpec } from '../sdk/admin.js';
import { readJson } from './body.js';

export type AdminAnswer = [status: number, headers: Record<string, string>, body: string];

export interface AdminRequest {
  readonly params: Readonly<Record<string, string>>;
  readonly query: Readonly<Record<string, string>>;
  /** Its body has not been read. */
  readonly message: IncomingMessage;
  readonly call: AdminCall;
}

/** What the gateway's own routes can say of themselves, beyond what a plugin's can. */
export interface EndpointSpec extends AdminRouteSpec {
  /** It needs no token. */
  readonly isOpen?: boolean;
  /** The request headers that it reads. */
  readonly headers?: readonly string[];
  /** The media types of text that it takes in place of JSON. */
  readonly textTypes?: readonly string[];
  /** The statuses that come with `answer`, and its media type. The defaults are 200 and JSON. */
  readonly statuses?: readonly number[];
  readonly answerType?: string;
}

/** A route of the admin port that, unlike a plugin's `AdminRoute`, sees the whole request and makes the whole answer. */
export interface Endpoint extends EndpointSpec {
  respond(request: AdminRequest): Promise<AdminAnswer>;
}

export const json = (status: number, value: unknown, headers = {}): AdminAnswer => [
  status,
  { 'Content-Type': 'application/json', ...headers },
  `${JSON.stringify(value)}\n`,
];

/** A long JSON array, made into text a batch at a time so that the thread goes on serving. */
export async function jsonList(batches: AsyncIterable<readonly object[]>): Promise<AdminAnswer> {
  const parts: string[] = [];
  for await (const batch of batches) parts.push(JSON.stringify(batch).slice(1, -1));
  return [200, { 'Content-Type': 'application/json' }, `[${parts.filter(Boolean).join()}]\n`];
}

/** The query and the JSON body as one object. */
export const inputOf = async ({ query, message }: AdminRequest): Promise<object> => ({
  ...query,
  ...(await readJson(message)),
});

export function endpointOf(route: AdminRoute): Endpoint {
  const { method, path, role, routine, summary, query, body, answer } = route;
  return {
    ...{ method, path, role, routine, summary, query, body, answer },
    respond: async (request) =>
      json(200, (await route.handle(request.params, await inputOf(request), request.call)) ?? {}),
  };
}
