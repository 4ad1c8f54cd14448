// Gets a token from Turnstile, hCaptcha or reCAPTCHA. The challenge's page loads this only for those.
const LOAD_TIME = 10_000;

/** The global that each provider's script defines. */
const GLOBALS = {
  turnstile: 'turnstile',
  hcaptcha: 'hcaptcha',
  'recaptcha-v2': 'grecaptcha',
  'recaptcha-v3': 'grecaptcha',
};

let loading;

function load({ provider, script_url, site_key }) {
  const source = new URL(script_url);
  source.searchParams.set('render', provider === 'recaptcha-v3' ? site_key : 'explicit');
  source.searchParams.set('onload', 'sluiceProviderLoaded');
  return new Promise((resolve, reject) => {
    window.sluiceProviderLoaded = () => resolve(window[GLOBALS[provider]]);
    document.head.append(Object.assign(document.createElement('script'), { src: source, onerror: reject }));
    setTimeout(reject, LOAD_TIME);
  }).catch((error) => {
    loading = undefined;
    throw error;
  });
}

/** Shows the provider's widget in `container`, if it has one, and then calls `onShown`. */
export async function tokenFor(challenge, container, onShown) {
  const { provider, site_key, action, cdata } = challenge;
  loading ??= load(challenge);
  const api = await loading;
  if (provider === 'recaptcha-v3') return api.execute(site_key, { action });

  const element = container.appendChild(document.createElement('div'));
  const { lang } = document.documentElement;
  return new Promise((resolve, reject) => {
    api.render(element, {
      sitekey: site_key,
      theme: matchMedia('(prefers-color-scheme: dark)').matches ? 'dark' : 'light',
      // The usual widgets are up to 304 pixels wide.
      size: innerWidth < 340 ? 'compact' : 'normal',
      callback: resolve,
      'error-callback': reject,
      ...(provider === 'turnstile' ? { action, cData: cdata } : { hl: lang }),
    });
    onShown();
  }).finally(() => element.remove());
}
