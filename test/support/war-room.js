import { until } from './wait.js';

/** The test fails if the page throws, breaks its own policy, or asks for anything from elsewhere. `at` is a fragment. */
export async function openWarRoom(t, browser, { adminUrl }, { at = '', token, ...options } = {}) {
  const page = await browser.open(t, options);
  page.urls = [];
  page.on('request', (request) => page.urls.push(request.url()));
  page.on('console', (message) => /Content Security|Trusted/.test(message.text()) && page.errors.push(message.text()));
  await page.goto(`${adminUrl}/${at}`);
  if (token) {
    await page.getByLabel('Admin token').fill(token);
    await page.keyboard.press('Enter');
  }
  return Object.assign(page, {
    panel: (name) => page.getByRole('region', { name }),
    press: (name) => page.getByRole('button', { name, exact: true }).press('Enter'),
    check: () => t.same([...page.errors, ...page.urls.filter((url) => !url.startsWith(`${adminUrl}/`))], []),
  });
}

export const textOf = async (locator) => (await locator.innerText()).replace(/\s+/g, ' ').trim();

export async function shows(t, locator, pattern) {
  // If it never does, the assertion tells what is there.
  await until(async () => pattern.test(await textOf(locator))).catch(() => {});
  t.match(await textOf(locator), pattern);
}

export const figuresOf = async (gateway, query = '') => (await gateway.admin(`/war-room/figures${query}`)).json;
