// Runs in the waiting page, built in or not. It polls the room, fills each [data-room], and shows each [data-when].
const { url, then } = document.getElementById('sluice-room').dataset;
const FINAL = ['sold_out', 'ended', 'limit_reached', 'no_user'];
const PAUSED = ['paused', 'frozen', 'unknown'];
const POLL_TIME = 10_000;

let status = { state: 'joining' };
let failures = 0;
let polls = 0;
let timer;
/** The gateway's clock less this page's. The device's own may be set to anything. */
let skew = 0;

function format(value, options) {
  try {
    return value.toLocaleString(document.documentElement.lang || undefined, options);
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

function conditions(left) {
  const { state, sale_state, likely } = status;
  const all = [state === 'not_started' && left <= 0 ? 'drawing' : state];
  if (failures > 0) all.push('offline');
  if (state !== 'waiting') return all;
  if (PAUSED.includes(sale_state)) return [...all, 'paused'];
  return [...all, sale_state === 'all_held' ? 'all_held' : likely ? 'likely' : 'unlikely'];
}

function draw() {
  const { starts_at, ahead, estimate, pass_lasts } = status;
  const left = Math.ceil((Date.parse(starts_at) - performance.now() - skew) / 1000);
  const texts = {
    countdown: left >= 0 ? clock(left) : '',
    position: ahead === undefined ? '' : format(ahead + 1),
    estimate: estimate === undefined ? '' : span(estimate),
    pass: pass_lasts === undefined ? '' : span(pass_lasts),
  };
  // Only what has changed is touched, or a screen reader would say it all again.
  for (const element of document.querySelectorAll('[data-room]')) {
    const text = texts[element.dataset.room] ?? '';
    if (element.textContent !== text) element.textContent = text;
  }
  const holding = conditions(left);
  for (const element of document.querySelectorAll('[data-when]')) {
    element.toggleAttribute('hidden', !element.dataset.when.split(' ').some((name) => holding.includes(name)));
  }
}

function goOn() {
  if (then === 'reload') location.reload();
  else location.replace(document.referrer.startsWith(`${location.origin}/`) ? document.referrer : '/');
}

async function ask() {
  try {
    // A POST, because no CDN answers one from its cache.
    const response = await fetch(url, { method: 'POST', signal: AbortSignal.timeout?.(POLL_TIME) });
    const reason = response.headers.get('Sluice-Reason');
    if (FINAL.includes(reason)) return { state: reason };
    const answer = await response.json();
    return reason || !answer.state ? undefined : answer;
  } catch {
    return undefined;
  }
}

async function poll() {
  clearTimeout(timer);
  timer = undefined;
  const answer = await ask();
  polls++;
  failures = answer ? 0 : failures + 1;
  status = answer ?? status;
  if (answer?.now) skew = Date.parse(answer.now) - performance.now();
  draw();
  if (answer) document.dispatchEvent(new CustomEvent('sluice-room', { detail: answer }));
  // A page that is let in at once may have come from a cache, and must not reload in a tight loop.
  if (status.state === 'admitted') setTimeout(goOn, polls === 1 ? 1000 : 0);
  else if (!answer) timer = setTimeout(poll, Math.min(10, 2 * failures) * (500 + 500 * Math.random()));
  else if (!FINAL.includes(status.state)) timer = setTimeout(poll, 1000 * status.poll_after);
}

// A phone stops the timers of a page that is out of sight.
document.addEventListener('visibilitychange', () => !document.hidden && timer !== undefined && poll());
setInterval(draw, 250);
draw();
poll();
