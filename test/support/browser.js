import { accessSync, constants } from 'node:fs';
import { delimiter, join } from 'node:path';
import { chromium } from 'playwright-core';

const NAMES = ['chromium', 'chromium-browser'];

/** A small phone, in CSS pixels. */
export const PHONE = { viewport: { width: 360, height: 640 }, isMobile: true, hasTouch: true };

function canRun(file) {
  try {
    accessSync(file, constants.X_OK);
    return true;
  } catch {
    return false;
  }
}

function chromiumPath({ CHROMIUM, PATH = '' } = process.env) {
  const onPath = PATH.split(delimiter).flatMap((folder) => NAMES.map((name) => join(folder, name)));
  const found = (CHROMIUM ? [CHROMIUM] : onPath).find(canRun);
  if (found) return found;
  const missing = CHROMIUM ? `CHROMIUM names ${CHROMIUM}, which cannot be run` : 'There is no chromium on the PATH';
  throw new Error(`${missing}. Install it (apt install chromium), or set CHROMIUM to a Chromium or Chrome program.`);
}

/**
 * A headless Chromium until the test ends, which can reach nothing but loopback. `open(t, options)` gives a Playwright
 * page with cookies of its own, whose `errors` lists what its scripts threw. `options` are those of a browser context.
 */
export async function startBrowser(t) {
  const args = ['--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1', '--no-proxy-server'];
  const browser = await chromium.launch({ executablePath: chromiumPath(), args });
  t.teardown(() => browser.close());
  return {
    async open(t, { cookies = [], ...options } = {}) {
      const context = await browser.newContext({ locale: 'en-US', ...options });
      t.teardown(() => context.close());
      await context.addCookies(cookies);
      const page = await context.newPage();
      page.errors = [];
      return page.on('pageerror', (error) => page.errors.push(error.message));
    },
  };
}
