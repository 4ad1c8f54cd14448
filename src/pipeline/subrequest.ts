import { Request, senderAt } from '../fields/request.js';
import { readPath } from '../routing/path.js';
import { isHopHeader } from '../sdk/headers.js';
import {
  Headers,
  type Outcome,
  REASONS,
  type ReadonlyHeaders,
  type Reason,
  Refusal,
  type Reply,
  refusal,
  type Subrequest,
  type SubrequestResult,
} from '../sdk/index.js';
import type { PipelineContext } from './context.js';
import { Exchange } from './exchange.js';
import type { RoutedPipeline } from './pipeline.js';
import type { Client } from './transport.js';
import { Watchers } from './watchers.js';

const MAX_ANSWER_BYTES = 2 ** 20;

/** A refusal that has been given the request's id comes as a plain reply. */
function refusalIn(reply: Reply): Refusal | undefined {
  if (reply instanceof Refusal) return reply;
  return reply.outcome in REASONS ? refusal(reply.outcome as Reason) : undefined;
}

/** Each line is checked, since no parser may have seen it. Hop-by-hop ones are dropped: the gateway writes its own. */
function headersOf({ headers = {} }: Subrequest): Headers {
  const lines = isHeaderList(headers) ? headers.lines : Object.entries(headers).flat();
  const checked = new Headers();
  for (let i = 0; i < lines.length; i += 2)
    if (!isHopHeader(lines[i] as string)) checked.append(lines[i] as string, lines[i + 1] as string);
  return checked;
}

const isHeaderList = (headers: NonNullable<Subrequest['headers']>): headers is ReadonlyHeaders =>
  typeof headers.endToEnd === 'function';

/** Sends a request of the gateway's own through the steps of a route that choose the server. It is not counted. */
export async function sendSubrequest(
  context: PipelineContext,
  route: RoutedPipeline,
  subrequest: Subrequest,
): Promise<SubrequestResult> {
  const { method = 'GET', target, server, ip = '127.0.0.1', keepBody = MAX_ANSWER_BYTES } = subrequest;
  const headers = headersOf(subrequest);
  const body = typeof subrequest.body === 'string' ? Buffer.from(subrequest.body) : subrequest.body;
  const request = new Request(method, target, headers, senderAt(ip, subrequest.peer ?? ip), body);
  const paths = readPath(target) ?? [];
  request.path = paths[0] ?? '/';
  // Load the path parameters and the token, since a step may choose the server by them.
  route.matchers.some((matcher) => matcher.matchesPlace(request, paths));
  request.user = subrequest.user;
  request.endBy = subrequest.endBy;
  // A look-up is itself a subrequest, and must not cause another.
  request.account = { id: undefined };
  if (!server && route.needs.token) await (async () => context.sources.prepare(request, route.needs))().catch(() => {});
  request.servers = server ? [server] : route.nextServers();

  return new Promise((resolve) => {
    let head: Headers | undefined;
    let outcome: Outcome;
    let size = 0;
    const finish = (refusal?: Refusal) => resolve({ ...outcome, headers: head, refusal });
    const client: Client = {
      send: (reply: Reply) => finish(refusalIn(reply)),
      start() {},
      write(chunk) {
        size += chunk.length;
        if (size > keepBody) queueMicrotask(() => exchange.onClientLeft());
        return true;
      },
      end: () => finish(),
      abort: () => finish(),
    };
    const exchange = new Exchange(context, request, client);
    const watcher = {
      keepBody,
      sendBy: subrequest.sendBy,
      onHead(_status: number, headers: Headers) {
        head = headers;
      },
      onEnd(ended: Outcome) {
        outcome = ended;
        if (request.abandoned) finish();
      },
    };
    exchange.watchers = new Watchers(
      watcher,
      { requestCounter: route.subrequests.gatewayCounter, onError: context.onError },
      undefined,
    );
    exchange.follow(server ? { ...route.subrequests, layers: [] } : route.subrequests);
  });
}
