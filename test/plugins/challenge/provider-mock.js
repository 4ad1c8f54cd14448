import { randomUUID } from 'node:crypto';
import { startShop } from '../../support/shop.js';

const SECRET = 'the secret key';
const SITE_KEY = 'the-site-key';

/** Runs in the browser, in place of a provider's `api.js`. Its widget is one button. */
function widgetScript(name) {
  const source = new URL(document.currentScript.src);
  const mint = async (facts) => {
    const body = JSON.stringify({ ...facts, hostname: location.hostname });
    return (await fetch(new URL('/mint', source), { method: 'POST', body })).text();
  };
  window[name] = {
    render(container, { sitekey, action, cData, callback }) {
      const button = container.appendChild(document.createElement('button'));
      Object.assign(button, { textContent: 'I am human', style: 'width:304px;height:78px' });
      button.onclick = async () => callback(await mint({ sitekey, action, cdata: cData }));
    },
    execute: (sitekey, { action }) =>
      source.searchParams.get('render') === sitekey ? mint({ sitekey, action, score: 0.9 }) : Promise.reject(),
  };
  window[source.searchParams.get('onload')]();
}

/**
 * Stands in for Turnstile, hCaptcha and reCAPTCHA on loopback, as their docs describe `siteverify`: it takes a form, and
 * accepts each token once. `mint(facts)` makes a token, `calls` has each form but the gateway's probes, and `fault` may
 * answer in its place.
 */
export async function startProviderMock(t) {
  const tokens = new Map();

  function verdict(provider, { secret, response, sitekey = SITE_KEY }) {
    const refused = (code) => ({ success: false, 'error-codes': [code] });
    if (secret !== SECRET) return refused('invalid-input-secret');
    const token = tokens.get(response);
    if (!token || token.facts.sitekey !== sitekey) return refused('invalid-input-response');
    if (token.used && !mock.forgets)
      return refused(provider === 'hcaptcha' ? 'already-seen-response' : 'timeout-or-duplicate');
    token.used = true;
    return { success: true, challenge_ts: new Date().toISOString(), ...token.facts, sitekey: undefined };
  }

  const server = await startShop(t, ({ url, headers, body }, response) => {
    const [, provider, file] = new URL(url, server.url).pathname.split('/');
    if (mock.fault) return mock.fault(response);
    response.setHeader('Access-Control-Allow-Origin', '*');
    if (provider === 'mint') return response.end(mock.mint(JSON.parse(body)));
    if (file === 'api.js') {
      const name = provider.startsWith('recaptcha') ? 'grecaptcha' : provider;
      return response.setHeader('Content-Type', 'text/javascript').end(`(${widgetScript})('${name}')`);
    }
    const isForm = headers['content-type'] === 'application/x-www-form-urlencoded';
    const form = Object.fromEntries(new URLSearchParams(isForm ? String(body) : ''));
    if (form.response !== 'sluice-probe') mock.calls.push(form);
    return response.setHeader('Content-Type', 'application/json').end(JSON.stringify(verdict(provider, form)));
  });

  const mock = {
    calls: [],
    mint(facts) {
      const token = `0.${randomUUID()}`;
      tokens.set(token, { facts: { sitekey: SITE_KEY, hostname: 'shop.example', ...facts } });
      return token;
    },
    /** The plugin's options for one provider. */
    options: (provider, more) => ({
      provider,
      site_key: SITE_KEY,
      secret_key: SECRET,
      verify_url: `${server.url}/${provider}/siteverify`,
      script_url: `${server.url}/${provider}/api.js`,
      hostnames: ['Shop.example', '127.0.0.1'],
      ...more,
    }),
  };
  return mock;
}
