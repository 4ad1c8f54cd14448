import { existsSync } from 'node:fs';
import { delimiter, resolve } from 'node:path';
import { chromium } from 'playwright-core';
import { program } from '../../scripts/programs.js';

/** A small phone, in CSS pixels. */
export const PHONE = { viewport: { width: 360, height: 640 }, isMobile: true, hasTouch: true };

/** Chromium takes only one list of features to turn off, so this one repeats Playwright's. */
const UNWANTED_FEATURES = [
  'AimEnabled,AvoidCorsURLLoaderRestartOnRedirect,AvoidUnnecessaryBeforeUnloadCheckSync,DestroyProfileOnBrowserClose',
  'HttpsFirstBalancedModeAutoEnable,HttpsUpgrades,LensOverlay,MediaRouter,NetworkTimeServiceQuerying,OptimizationHints',
  'PaintHolding,PreconnectToSearch,SuppressFullscreenFromUnfocusedView,ThirdPartyStoragePartitioning',
  // These start two more processes for each page: one for an address bar that nobody sees, and a spare.
  'InitialWebUI,PreloadTopChromeWebUI,WebUIOmniboxAimPopup,WebUIOmniboxPopup,WebUIReloadButton',
  'SpareRendererForSitePerProcess',
].join();

/** Playwright does not search the PATH. */
function chromiumPath() {
  const command = program('chromium');
  const folders = command.includes('/') ? ['.'] : process.env.PATH.split(delimiter);
  return folders.map((folder) => resolve(folder, command)).find(existsSync);
}

/**
 * A headless Chromium until the test ends, which can reach nothing but loopback. `open(t, options)` gives a Playwright
 * page with cookies of its own, whose `errors` lists what its scripts threw. `options` are those of a browser context.
 * `hosts` are names that lead to loopback.
 */
export async function startBrowser(t, { hosts = [] } = {}) {
  const rules = [...hosts.map((host) => `MAP ${host} 127.0.0.1`), 'MAP * ~NOTFOUND', 'EXCLUDE 127.0.0.1'];
  const args = [
    `--host-resolver-rules=${rules.join(', ')}`,
    '--no-proxy-server',
    `--disable-features=${UNWANTED_FEATURES}`,
  ];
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
