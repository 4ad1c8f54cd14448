import { html, nothing, type TemplateResult } from 'lit-html';
import { perform, poll } from './api.js';
import { firstClick } from './clicks.js';
import { state, update } from './state.js';

export function signIn(): TemplateResult {
  const submit = (event: SubmitEvent) => {
    event.preventDefault();
    const form = event.target as HTMLFormElement;
    update({ token: form.querySelector('input')?.value.trim(), failure: undefined });
    form.reset();
    void poll();
  };
  // The field has no name, so no submission could put it in a URL.
  return html`
    <main class="view"><form class="panel sign-in" @submit=${submit}>
      <label for="token">Admin token</label>
      <input id="token" type="password" autocomplete="current-password" pattern="[ -~]+" required autofocus>
      <p class="hint">Your token from <code>admin.tokens</code>, or <code>admin.token</code>. This tab keeps it until you sign out or close it.</p>
      <p class="bad" role="alert">${state.failure}</p>
      <button type="submit" class="primary">Open the war room</button>
    </form></main>`;
}

/** The confirmation dialog. Its action is fixed when it opens, even if the figures behind it change. */
export function question(): TemplateResult {
  const { asking } = state;
  const cancel = () => update({ asking: undefined });
  const agree = () => {
    if (!asking || state.asking !== asking) return;
    cancel();
    void perform(asking);
  };
  return html`
    <dialog aria-labelledby="question" aria-describedby="detail" @cancel=${cancel}>
      <h2 id="question">${asking?.ask?.title}</h2>
      <p id="detail">${asking?.ask?.detail}</p>
      <footer>
        <button type="button" @click=${firstClick(cancel)}>Cancel</button>
        <button type="button" class="primary ${asking?.ask?.isRisky ? 'risky' : ''}" @click=${firstClick(agree)}>${asking?.ask?.yes}</button>
      </footer>
    </dialog>`;
}

export function notice(): TemplateResult {
  const { notice, progress } = state;
  const shown = html`
    <p class=${notice?.failed ? 'bad' : 'good'}>
      ${notice?.text} <button type="button" @click=${() => update({ notice: undefined })}>Dismiss</button>
    </p>`;
  return html`<div class="notice" role="status">${progress ? html`<p>${progress}</p>` : nothing}${notice ? shown : nothing}</div>`;
}
