import type { Figures } from './figures.js';
import { type Action, state, update } from './state.js';

const ANSWER_TIMEOUT_MS = 5000;
const NOTICE_MS = 6000;
const MAX_POINTS = 600;

class Refused extends Error {
  readonly status: number;

  constructor(status: number, detail: string | undefined) {
    super(detail ?? `The answer was ${status}.`);
    this.status = status;
  }
}

/** Paths are relative, so that the page also works below a proxy's prefix. */
export async function call<Answer>(method: string, path: string, body?: object): Promise<Answer> {
  const response = await fetch(path, {
    method,
    headers: { 'Sluice-Via': 'page', ...(state.token !== undefined && { Authorization: `Bearer ${state.token}` }) },
    body: JSON.stringify(body),
    signal: AbortSignal.timeout(ANSWER_TIMEOUT_MS),
  });
  if (response.ok) return response.json();
  const problem: { detail?: string } = await response.json().catch(() => ({}));
  throw new Refused(response.status, problem.detail);
}

let newestPoll = 0;

/** Only the newest poll counts, so that a slow one cannot undo on the screen what an action has done. */
export async function poll(): Promise<void> {
  const own = ++newestPoll;
  const known = state.figures;
  try {
    const figures = await call<Figures>('GET', `war-room/figures?after=${known?.traffic.at(-1)?.at ?? 0}`);
    if (own !== newestPoll) return;
    if (known?.started_at === figures.started_at) {
      figures.traffic = [...known.traffic, ...figures.traffic].slice(-MAX_POINTS);
    }
    update({ figures, heardAt: Date.now(), failure: undefined, locked: false });
  } catch (error) {
    if (own !== newestPoll) return;
    if (error instanceof Refused && error.status === 401) {
      const failure = state.token === undefined ? undefined : 'That token was not accepted.';
      update({ locked: true, figures: undefined, token: undefined, asking: undefined, failure });
    } else {
      update({ failure: error instanceof Refused ? error.message : 'The gateway does not answer.' });
    }
  }
}

export function request(action: Action): void {
  if (action.ask) update({ asking: action });
  else void perform(action);
}

let noticeTimer: number | undefined;

export async function perform({ method, path, body, done }: Action): Promise<void> {
  const notice = await call<{ shared?: boolean }>(method, path, body).then(
    ({ shared }) =>
      shared === false
        ? { text: `${done} The other gateways have not been told yet.`, failed: true }
        : { text: done, failed: false },
    (error: unknown) => ({
      text: error instanceof Refused ? error.message : 'There was no answer, so it may or may not have been done.',
      failed: true,
    }),
  );
  clearTimeout(noticeTimer);
  if (!notice.failed) noticeTimer = setTimeout(() => update({ notice: undefined }), NOTICE_MS);
  update({ notice });
  await poll();
}
