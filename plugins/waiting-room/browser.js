// Runs in the waiting page, built in or not. It polls the room, fills each [data-room], and shows each [data-when].
const { url, then, expired, state: firstState } = document.getElementById('sluice-room').dataset;
const FINAL_REASONS = ['sold_out', 'ended', 'limit_reached', 'no_user'];
const PAUSED = ['paused', 'frozen', 'unknown'];
const POLL_TIME = 10_000;
// One answer that asks for the cookie is usual. This many in a row mean that the browser does not keep it.
const MAX_COOKIE_TRIES = 3;
// How often a screen reader is told the place.
const SPOKEN_MS = 60_000;

let status = { state: firstState };
let failures = 0;
let cookieTries = 0;
let polls = 0;
let timer;
// The reason of the last poll's refusal, if it had one.
let refused;
// Only the first answer after a pass has run out says so, and that may be this page itself.
let passExpired = expired !== undefined;
let spoken = { text: '', at: 0 };
// The gateway's clock less this page's. The device's own may be set to anything.
let skew = 0;

// The page's language, in the shopper's own region if they have one: en-GB for en.
const { lang } = document.documentElement;
const language = navigator.languages.find((tag) => tag.startsWith(`${lang}-`)) ?? lang;

function format(value, options) {
  try {
    return value.toLocaleString(language || undefined, options);
  } catch {
    return value.toLocaleString(undefined, options);
  }
}

function span(seconds) {
  const [size, unit] = seconds < 60 ? [1, 'second'] : seconds < 7200 ? [60, 'minute'] : [3600, 'hour'];
  return format(Math.round(seconds / size), { style: 'unit', unit, unitDisplay: 'long' });
}

function clock(seconds) {
  const parts = [Math.floor(seconds / 3600), Math.floor(seconds / 60) % 60, seconds % 60];
  return parts
    .slice(parts[0] > 0 ? 0 : 1)
    .map((part) => String(part).padStart(2, '0'))
    .join(':');
}

const DATE = { month: 'long', day: 'numeric', hour: 'numeric', minute: '2-digit', timeZoneName: 'short' };
const date = (time) => time && format(new Date(time), DATE);

function conditions(left) {
  const { state, sale_state, likely, keeps_place, lane, invitation, ballot } = status;
  const result = state === 'ended' || state === 'sold_out' ? undefined : ballot?.result;
  const isDrawing = ballot ? result === 'drawing' : state === 'not_started' && left <= 0;
  const all = [
    isDrawing ? 'drawing' : state,
    failures > 0 && 'offline',
    refused === 'rate_limited' && refused,
    keeps_place && 'keeps_place',
    lane && lane !== 'general' && 'lane',
    invitation && `invitation_${invitation}`,
    ballot && 'ballot',
    ballot?.entry && 'entry',
    result && `ballot_${result}`,
  ];
  if (state !== 'waiting') return all;
  if (passExpired) all.push('pass_expired');
  if (PAUSED.includes(sale_state)) return [...all, 'paused'];
  return [...all, sale_state === 'all_held' ? 'all_held' : likely ? 'likely' : 'unlikely'];
}

function values(left) {
  const { starts_at, ahead, estimate, pass_lasts, pass_until, lane, ballot } = status;
  const place = ahead === undefined ? ballot?.place : ahead + 1;
  const position = place && format(place);
  if (!spoken.text || performance.now() - spoken.at > SPOKEN_MS) spoken = { text: position, at: performance.now() };
  return {
    countdown: left >= 0 ? clock(left) : '',
    starts: date(starts_at),
    position,
    spoken_position: spoken.text,
    estimate: estimate === undefined ? '' : span(estimate),
    pass: pass_lasts && span(pass_lasts),
    deadline: date(pass_until),
    lane,
    opens: date(ballot?.opens_at),
    closes: date(ballot?.closes_at),
    come_back: ballot && date(Math.max(Date.parse(ballot.closes_at), Date.parse(starts_at) || 0)),
    commitment: ballot?.commitment,
    entry: ballot?.entry,
  };
}

// The built-in page's title is its heading and then the shop's name. It follows the heading, for a tab out of sight.
const heading = () => document.querySelector('#room-heading > :not([hidden])')?.textContent ?? '';
const shopName = document.title.slice(heading().length);

function draw() {
  const left = Math.ceil((Date.parse(status.starts_at) - performance.now() - skew) / 1000);
  const texts = values(left);
  // Only what has changed is touched, or a screen reader would say it all again.
  for (const element of document.querySelectorAll('[data-room]')) {
    const text = texts[element.dataset.room] ?? '';
    if (element.textContent !== text) element.textContent = text;
  }
  const holding = conditions(left);
  const holds = (words) => words?.split(' ').some((name) => holding.includes(name));
  for (const element of document.querySelectorAll('[data-when]')) {
    element.toggleAttribute('hidden', !holds(element.dataset.when) || holds(element.dataset.unless) === true);
  }
  const title = heading() + shopName;
  if (heading() && title !== document.title) document.title = title;
}

const formPage = () => (document.referrer.startsWith(`${location.origin}/`) ? document.referrer : '/');

function goOn() {
  if (then === 'reload') location.reload();
  else location.replace(formPage());
}

function admit() {
  // A winner reads the deadline first, and at the room's own address the next page tells it.
  const asks = status.ballot?.result === 'won' && document.querySelector('[data-continue]');
  if (asks && location.pathname !== url) return;
  // A form's sender needs time to read that it was stopped. A page that is let in at once may have come from a cache,
  // and must not reload in a tight loop.
  setTimeout(goOn, Math.max(then === 'return' ? 4000 - performance.now() : 0, polls === 1 ? 1000 : 0));
}

// The challenge's page comes back here. A form's answer cannot be loaded again, so its sender waits at the room's address.
function solve(challenge = url) {
  const pathOf = (address) => address.replace(location.origin, '');
  const next = then === 'reload' ? pathOf(location.href) : `${url}?next=${encodeURIComponent(pathOf(formPage()))}`;
  location.replace(`${challenge}?next=${encodeURIComponent(next)}`);
}

// The status that a refusal stands for, if asking again would not help.
function statusOfRefusal(reason, { evicted, invitation }) {
  if (FINAL_REASONS.includes(reason)) return { state: reason };
  if (reason !== 'blocked') return undefined;
  return { state: evicted ? 'evicted' : invitation ? 'not_invited' : 'blocked', invitation };
}

async function ask() {
  try {
    // A POST, because no CDN answers one from its cache.
    const response = await fetch(url, { method: 'POST', signal: AbortSignal.timeout?.(POLL_TIME) });
    const reason = response.headers.get('Sluice-Reason');
    // `replies:` may have given a refusal any body.
    const body = (await response.json().catch(() => undefined)) ?? {};
    const answer = reason ? statusOfRefusal(reason, body) : body.state && body;
    return { answer, reason, challenge: body.challenge, retryAfter: Number(response.headers.get('Retry-After')) };
  } catch {
    return {};
  }
}

async function poll() {
  clearTimeout(timer);
  timer = undefined;
  const { answer, reason, challenge, retryAfter } = await ask();
  if (reason === 'challenge_required') return solve(challenge);
  polls++;
  refused = reason;
  failures = answer ? 0 : failures + 1;
  if (answer) cookieTries = answer.needs_cookie ? cookieTries + 1 : 0;
  if (cookieTries >= MAX_COOKIE_TRIES) status = { state: 'no_cookies' };
  else if (answer && !answer.needs_cookie) status = answer;
  passExpired ||= answer?.pass_expired;
  if (answer?.now) skew = Date.parse(answer.now) - performance.now();
  draw();
  if (answer) document.dispatchEvent(new CustomEvent('sluice-room', { detail: answer }));

  const backoff = Math.min(10, 2 * failures) * (0.5 + 0.5 * Math.random());
  const seconds = answer ? (answer.poll_after ?? answer.check_after) : (retryAfter || 0) + backoff;
  if (answer?.state === 'admitted') admit();
  else if (seconds && status.state !== 'no_cookies') timer = setTimeout(poll, 1000 * seconds);
}

for (const button of document.querySelectorAll('[data-continue]')) button.addEventListener('click', goOn);
// A phone stops the timers of a page that is out of sight.
document.addEventListener('visibilitychange', () => !document.hidden && timer !== undefined && poll());
setInterval(draw, 250);
draw();
poll();
