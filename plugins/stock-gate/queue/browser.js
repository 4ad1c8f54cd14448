// Runs in a queued order's page. It polls without reloading, so a screen reader keeps its place and a lost connection
// does not end the wait.
const wait = document.getElementById('wait');
let seconds = Number(wait.dataset.poll);

// A reload must ask for the order, and not place it again.
history.replaceState(null, '', wait.dataset.location);

async function poll() {
  const request = { headers: { Accept: 'text/html' }, redirect: 'manual', signal: AbortSignal.timeout(20_000) };
  const answer = await fetch(location.href, request);
  const next = new DOMParser().parseFromString(await answer.text(), 'text/html').getElementById('wait');
  if (answer.status === 202 && next?.dataset.poll) {
    wait.textContent = next.textContent;
    seconds = Number(next.dataset.poll);
    return false;
  }
  // The order's own answer names its claim, and any other server error will pass.
  return (
    answer.status < 500 || answer.headers.has('Sluice-Claim') || /^upstream/.test(answer.headers.get('Sluice-Reason'))
  );
}

do await new Promise((resolve) => setTimeout(resolve, 1000 * seconds));
while (!(await poll().catch(() => false)));
location.replace(location.pathname);
