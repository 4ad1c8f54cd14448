// In the head of a refusal's page. The refusal stays hidden for a moment, in case the buyer's status replaces it.
(async ({ address }, { style }) => {
  style.opacity = 0;
  setTimeout(() => style.removeProperty('opacity'), 1000);
  for (let tries = 0; tries < 3; tries++) {
    const answer = await fetch(address, { headers: { Accept: 'text/html' } }).catch(() => undefined);
    // Another server may have answered, such as the shop's own, if the address does not reach a gateway.
    if (answer?.ok && answer.headers.has('Sluice-Buyer')) return location.replace(answer.url);
    style.removeProperty('opacity');
    if (answer?.status !== 204 || !answer.headers.has('Retry-After')) return;
    await new Promise((resolve) => setTimeout(resolve, 2000 + 3000 * Math.random()));
  }
})(document.currentScript.dataset, document.documentElement);
