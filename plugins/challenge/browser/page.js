// Runs in the challenge's page. It gets a challenge, solves it, and goes on to what the shopper asked for.
const root = document.getElementById('challenge');
const { url, form, siteAttributes } = root.dataset;
const MAX_CHALLENGES = 3;
const MAX_SENDS = 6;
const SEND_TIME = 15_000;
const MAX_RELOADS = 5;
const RELOAD_PERIOD = 30_000;

const pause = (seconds) => new Promise((resolve) => setTimeout(resolve, seconds * (1000 + 500 * Math.random())));

function show(state) {
  for (const element of root.querySelectorAll('[data-state]'))
    element.hidden = !element.dataset.state.split(' ').includes(state);
  root.querySelector('[data-state]:not([hidden]) button')?.focus();
}

// Resolves to the gateway's answer, or to nothing if it refuses. While it is busy or unreachable, this asks again.
async function send(headers) {
  for (let sends = 1; sends <= MAX_SENDS; sends++) {
    const signal = AbortSignal.timeout?.(SEND_TIME);
    const response = await fetch(url, { method: 'POST', headers, signal }).catch(() => undefined);
    const reason = response?.headers.get('Sluice-Reason');
    if (reason === 'challenge_required') return undefined;
    if (response?.ok && !reason) return response.json();
    await pause(Number(response?.headers.get('Retry-After')) || sends);
  }
  throw new Error('the gateway does not answer');
}

function findCounter(challenge) {
  const worker = new Worker(`${url}/worker.js`, { type: 'module' });
  worker.postMessage(challenge);
  return new Promise((resolve, reject) => {
    worker.onmessage = ({ data }) => resolve(data);
    worker.onerror = reject;
  }).finally(() => worker.terminate());
}

async function solve(challenge) {
  if (challenge.provider === 'proof-of-work') return findCounter(challenge);
  const { tokenFor } = await import(`${url}/widgets.js`);
  return tokenFor(challenge, document.getElementById('widget'), () => show('widget'));
}

// Resolves to `passed`, `cookies` or `failed`.
async function getCleared() {
  let wasCleared = false;
  for (let challenges = 0; ; challenges++) {
    // A first visit may have no other cookie by which the gateway could tell that cookies arrive.
    // biome-ignore lint/suspicious/noDocumentCookie: the Cookie Store API is missing on plain HTTP.
    document.cookie = `sluice_cookie_test=1; Path=${url}; Max-Age=300; ${siteAttributes}`;
    const challenge = await send();
    if (challenge.state === 'cleared') return 'passed';
    if (!challenge.cookies || wasCleared) return 'cookies';
    if (challenges === MAX_CHALLENGES) return 'failed';
    const solution = await solve(challenge).catch(() => undefined);
    show('working');
    if (solution === undefined) await pause(2);
    else wasCleared = Boolean(await send({ 'Challenge-Id': challenge.id, 'Challenge-Solution': solution }));
  }
}

// A cache that keeps this page would otherwise make it reload without end.
function mayReload() {
  const recent = JSON.parse(sessionStorage.sluiceReloads ?? '[]').filter((time) => time > Date.now() - RELOAD_PERIOD);
  const isLooping = recent.length >= MAX_RELOADS;
  sessionStorage.sluiceReloads = JSON.stringify(isLooping ? [] : [...recent, Date.now()]);
  return !isLooping;
}

async function run() {
  show('working');
  const result = await getCleared();
  if (result !== 'passed') return show(result);
  // Resending a form from here would make a request from another site look like one from this site.
  if (form !== undefined) return show('resend');
  if (!mayReload()) return show('failed');
  show('passed');
  location.reload();
}

const start = () => run().catch(() => show('failed'));
document.getElementById('again').onclick = start;
start();
