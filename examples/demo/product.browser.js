// The product page's script. docs/buyer-status.md describes the status that it shows.
const element = (id) => document.getElementById(id);

// Everyone gets the same cached copy of the page, without Set-Cookie, so the browser names its own visitor.
// A real shop would use the session from its sign-in, which a buyer cannot make up.
if (!/(^|; )sid=/.test(document.cookie)) {
  const sid = crypto.getRandomValues(new Uint32Array(4)).join('-');
  // biome-ignore lint/suspicious/noDocumentCookie: the Cookie Store API needs a secure context
  document.cookie = `sid=${sid}; Path=/; SameSite=Lax`;
}

const SALE_STATES = {
  sold_out: 'Sold out',
  all_held: 'All reserved. Some may come back.',
  not_started: 'The sale has not started yet',
  paused: 'The sale is paused',
  frozen: 'The sale is on hold',
  ended: 'The sale has ended',
};

const BUYER_STATES = {
  none: () => ['', 'neutral'],
  pending: () => ['Your order is being processed…', 'neutral'],
  checking: () => ['Your order is being checked, and your phone stays reserved. Do not order again.', 'neutral'],
  held: (order) => [`${order} is reserved. Now pay for it.`, 'good'],
  bought: (order) => [`${order} is paid. The phone is yours!`, 'good'],
  expired: () => ['Your reservation has run out. Press Buy to try again.', 'neutral'],
};

/** The buyer's status. `holdEnds` and `passEnds` are by this device's clock, which may differ from the gateway's. */
let buyer = { state: 'none' };
/** The shop's number for the order, if this page has seen it. */
let orderId;
/** Why the last click did nothing, unless the status explains that. */
let refusal;
let nextPoll;
let polls = 0;

async function read(path) {
  const response = await fetch(path, { cache: 'no-store' }).catch(() => undefined);
  return response?.ok ? response.json() : undefined;
}

async function showStock() {
  const { state, available } = (await read('/stock')) ?? {};
  element('left').textContent = SALE_STATES[state] ?? (available ? `${available} left` : 'Stock unknown');
}

async function showExtras() {
  const extras = (await read('/recommendations/42')) ?? [];
  element('extras').textContent = extras.length > 0 ? `Goes well with: ${extras.join(', ')}` : '';
}

async function readBuyer() {
  const poll = ++polls;
  clearTimeout(nextPoll);
  const status = await read('/.sluice/buyer/phone');
  if (poll !== polls) return;
  const endOf = (deadline) => (deadline ? Date.now() + deadline.left * 1000 : undefined);
  if (status?.units) {
    if (status.state !== buyer.state) refusal = undefined;
    buyer = { state: status.state, holdEnds: endOf(status.hold), passEnds: endOf(status.pass) };
  }
  const seconds = status ? status.poll_after : 5;
  if (seconds) nextPoll = setTimeout(() => readBuyer().then(showBuyer), seconds * 1000);
}

const timeUntil = (end) => new Date(Math.max(0, end - Date.now()) + 999).toISOString().slice(14, 19);

function showBuyer() {
  const { holdEnds, passEnds } = buyer;
  const state = buyer.state === 'held' && holdEnds <= Date.now() ? 'expired' : buyer.state;
  const needsPass = state === 'none' || state === 'expired';
  const lacksPass = refusal?.reason === 'waiting' || (needsPass && passEnds <= Date.now());
  const [text, tone] = refusal
    ? [refusal.title, 'refused']
    : BUYER_STATES[state](orderId ? `Order ${orderId}` : 'Your order');
  // A screen reader would repeat a text that is set again.
  if (element('message').textContent !== text) element('message').textContent = text;
  element('message').className = tone;
  element('no-pass').hidden = !lacksPass;
  const [label, end] = needsPass ? ['Your pass lasts', passEnds] : ['Time to pay:', holdEnds];
  element('time-left').textContent = end > Date.now() ? `${label} ${timeUntil(end)}` : '';
}

async function post(form) {
  try {
    const response = await fetch(form.action, { method: 'POST', body: new URLSearchParams(new FormData(form)) });
    return { ok: response.ok, ...(await response.json()) };
  } catch {
    return { title: 'The shop did not answer.' };
  }
}

/** `reached` are the states in which the form has done its work, by this click or an earlier one. The first is its own. */
function onSubmit({ form }, reached) {
  form.addEventListener('submit', async (event) => {
    event.preventDefault();
    if (form.ariaBusy === 'true') return;
    form.ariaBusy = 'true';
    const answer = await post(form);
    if (answer.ok) [orderId, refusal, buyer] = [answer.order, undefined, { state: reached[0] }];
    await readBuyer();
    const isExplained = answer.ok || [...reached, 'pending', 'checking'].includes(buyer.state);
    refusal = isExplained ? undefined : answer;
    form.ariaBusy = 'false';
    showBuyer();
    showStock();
  });
}

onSubmit(element('buy'), ['held', 'bought']);
onSubmit(element('pay'), ['bought']);
// A phone stops a page's timers while it is out of sight.
document.addEventListener('visibilitychange', () => document.hidden || readBuyer().then(showBuyer));
readBuyer().then(showBuyer);
showExtras();
showStock();
setInterval(showBuyer, 500);
setInterval(showStock, 1000);
