// Runs in a refusal's page. It counts down to the opening, and reloads a GET a few times, each after a random wait.
const MAX_TRIES = 6;
// Tries that ended longer ago than this were for an earlier trouble.
const FORGET_MS = 60_000;

const byId = (id) => document.getElementById(id);
const wait = 1000 * byId('refusal').dataset.wait;
// The gateway says how long is left, so the device's clock may be set to anything.
const due = Date.now() + wait;

function countDown() {
  const left = Math.ceil((due - Date.now()) / 1000);
  if (left <= 0) {
    const open = byId('open').content.textContent;
    document.title = document.querySelector('h1').textContent = byId('news').textContent = open;
    byId('opening').hidden = true;
    return;
  }
  const days = Math.floor(left / 86_400);
  const clock = new Date(1000 * left).toISOString().slice(left < 3600 ? 14 : 11, 19);
  const text =
    days > 0 ? `${days.toLocaleString(document.documentElement.lang, { style: 'unit', unit: 'day' })} ${clock}` : clock;
  for (const timer of document.querySelectorAll('[role=timer]')) timer.textContent = text;
  setTimeout(countDown, 250);
}

function showRetrying(isOn) {
  byId('retrying').hidden = byId('stop').hidden = !isOn;
  byId('stopped').hidden = isOn;
}

function retry() {
  // The history's state outlasts a reload, even where cookies and storage are blocked.
  const last = history.state?.sluice;
  const tries = Date.now() - last?.at < FORGET_MS ? last.tries : 0;
  showRetrying(tries < MAX_TRIES);
  if (tries >= MAX_TRIES) return;
  const spread = 3000 * 2 ** tries;
  const at = Math.max(due, Date.now() + spread / 2) + spread * Math.random();
  // An interval, since a phone's timeouts stand still while it sleeps.
  const timer = setInterval(() => {
    if (Date.now() < at) return;
    clearInterval(timer);
    history.replaceState({ sluice: { tries: tries + 1, at: Date.now() } }, '');
    location.reload();
  }, 100);
  byId('stop').onclick = () => {
    clearInterval(timer);
    showRetrying(false);
    document.querySelector('a.button').focus();
  };
}

if (byId('opening')) countDown();
if (byId('stop')) retry();
