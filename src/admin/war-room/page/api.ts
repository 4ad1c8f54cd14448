import type { Figures } from './figures.js';
import { forgetToken, keepToken, signOut } from './session.js';
import { type Action, type Notice, state, update } from './state.js';

const ANSWER_TIMEOUT_MS = 5000;
const NOTICE_MS = 6000;
const MAX_POINTS = 600;

export const NO_ANSWER = 'There was no answer, so it may or may not have been done.';

/** The body of a refusal. */
interface ApiProblem {
  reason?: string;
  detail?: string;
  problems?: { line: number; message: string }[];
}

export class Refused extends Error {
  readonly status: number;
  readonly problem: ApiProblem;

  constructor(status: number, problem: ApiProblem) {
    super(problem.detail ?? `The answer was ${status}.`);
    this.status = status;
    this.problem = problem;
  }
}

export const whyNot = (error: unknown, ifSilent = 'The gateway does not answer.'): string =>
  error instanceof Refused ? error.message : ifSilent;

interface SendOptions {
  body?: BodyInit;
  headers?: Record<string, string>;
  timeoutMs?: number;
}

/** Paths are relative, so that the page also works below a proxy's prefix. It rejects unless the status is 2xx. */
export async function send(method: string, path: string, options: SendOptions = {}): Promise<Response> {
  const { body, headers, timeoutMs = ANSWER_TIMEOUT_MS } = options;
  const authorization = state.token !== undefined && { Authorization: `Bearer ${state.token}` };
  const response = await fetch(path, {
    ...{ method, body, headers: { 'Sluice-Via': 'page', ...authorization, ...headers } },
    signal: AbortSignal.timeout(timeoutMs),
  });
  if (response.ok) return response;
  throw new Refused(response.status, await response.json().catch(() => ({})));
}

export async function call<Answer>(method: string, path: string, body?: object, timeoutMs?: number): Promise<Answer> {
  return (await send(method, path, { body: JSON.stringify(body), timeoutMs })).json();
}

/** Leaves out the parameters that are empty. */
export function withQuery(path: string, query: Record<string, string | number | undefined>): string {
  const given = Object.entries(query).flatMap(([name, value]) => (value ? [[name, String(value)]] : []));
  return given.length > 0 ? `${path}?${new URLSearchParams(given)}` : path;
}

let newestPoll = 0;

/** Only the newest poll counts, so that a slow one cannot undo on the screen what an action has done. */
export async function poll(): Promise<void> {
  const own = ++newestPoll;
  const { figures: known, token, actedAt, heardAt } = state;
  try {
    const query = { after: known?.traffic.at(-1)?.at, fresh: actedAt >= heardAt ? 'true' : '' };
    const figures = await call<Figures>('GET', withQuery('war-room/figures', query));
    if (own !== newestPoll) return;
    if (known?.started_at === figures.started_at) {
      figures.traffic = [...known.traffic, ...figures.traffic].slice(-MAX_POINTS);
    }
    if (!known && token !== undefined) keepToken(token);
    update({ figures, heardAt: Date.now(), failure: undefined, locked: false });
  } catch (error) {
    if (own !== newestPoll) return;
    // The admin port answers 429 only to a wrong token.
    if (!(error instanceof Refused) || ![401, 429].includes(error.status)) return update({ failure: whyNot(error) });
    if (known) return signOut();
    forgetToken();
    const failure = error.status === 429 ? error.message : 'That token was not accepted.';
    update({ locked: true, token: undefined, failure: token === undefined ? undefined : failure });
  }
}

export function request(action: Action): void {
  if (action.ask) update({ asking: action });
  else void perform(action);
}

async function run(action: Action): Promise<Notice> {
  if ('run' in action) return action.run();
  const { method, path, body, done } = action;
  try {
    const { shared } = await call<{ shared?: boolean }>(method, path, body);
    if (shared === false) return { text: `${done} The other gateways have not been told yet.`, failed: true };
    return { text: done, failed: false };
  } catch (error) {
    return { text: whyNot(error, NO_ANSWER), failed: true };
  }
}

const underWay = new Set<string>();
let noticeTimer: number | undefined;

export const isUnderWay = (name: string): boolean => underWay.has(name);

/** It does nothing while the same action is under way. */
export async function perform(action: Action): Promise<void> {
  const name = 'run' in action ? action.name : JSON.stringify([action.method, action.path, action.body]);
  if (underWay.has(name)) return;
  underWay.add(name);
  update();
  const notice = await run(action).finally(() => underWay.delete(name));
  clearTimeout(noticeTimer);
  if (!notice.failed) noticeTimer = setTimeout(() => update({ notice: undefined }), NOTICE_MS);
  update({ notice, progress: undefined, actedAt: Date.now() });
  await poll();
}
