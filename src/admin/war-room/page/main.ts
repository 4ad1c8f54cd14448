import { html, nothing, render } from 'lit-html';
import { address } from './address.js';
import { alertsIn, STALE_AFTER_MS } from './alerts.js';
import { poll } from './api.js';
import { timeOfDay } from './format.js';
import { board } from './layout.js';
import { navigation } from './navigation.js';
import { type Alert, badge } from './parts.js';
import { notice, question, signIn } from './prompts.js';
import { keptToken } from './session.js';
import { changes, state, update } from './state.js';

const POLL_INTERVAL_MS = 1000;

function draw(): void {
  const { figures, locked, failure, heardAt, asking } = state;
  const stale = !locked && (failure !== undefined || Date.now() - heardAt > STALE_AFTER_MS);
  const asOf = figures ? ` These figures are from ${timeOfDay(heardAt)}.` : '';
  const staleAlert: Alert = ['bad', `${failure ?? 'The gateway is slow to answer.'}${asOf}`];
  const troubles = stale ? [staleAlert] : figures ? alertsIn(figures) : [];
  document.title = `${troubles.length > 0 ? `(${troubles.length}) ` : ''}Sluice war room`;
  const page = html`
    <header class="top">
      <img src="war-room/icon.svg" alt="" width="24" height="24">
      <h1>Sluice <span>war room</span></h1>
      <div class="troubles" role="alert">${troubles.map(([tone, text]) => html`<p class=${tone}>${text}</p>`)}</div>
      ${figures ? html`<small>v${figures.version} · ${timeOfDay(heardAt)}</small>` : nothing}
      ${figures && (stale ? badge('stale', 'bad') : badge('live', troubles.length > 0 ? 'plain' : 'good'))}
    </header>
    ${locked ? signIn() : figures && [navigation(figures), board(figures, stale)]}${question()}${notice()}`;
  render(page, document.body);

  const dialog = document.querySelector('dialog');
  if (!asking) dialog?.close();
  else if (!dialog?.open) dialog?.showModal();
}

let shown = address();

/** A new view is entered at its top, as a new page would be. A search leaves the focus in its box, for the next. */
function follow(): void {
  const before = shown;
  shown = address();
  update({ asking: undefined });
  if (shown.view === before.view && shown.sale === before.sale) return;
  if (shown.view !== 'find') document.querySelector('main')?.focus({ preventScroll: true });
  scrollTo(0, 0);
}

addEventListener('hashchange', follow);
changes.addEventListener('change', draw);
update({ token: keptToken() });
// A poll that hangs fires no change, so redraw on a timer to show that the figures are stale.
setInterval(draw, POLL_INTERVAL_MS);
for (;;) {
  if (!state.locked) await poll();
  await new Promise((resolve) => setTimeout(resolve, POLL_INTERVAL_MS));
}
