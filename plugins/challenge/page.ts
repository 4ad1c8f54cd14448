import { readFile } from 'node:fs/promises';
import {
  backToForm,
  COMMON_TEXTS,
  compress,
  Headers,
  html,
  type PageAudience,
  type PageContent,
  Resource,
  readInline,
} from 'sluice-gateway/sdk';
import { TEXTS } from './texts.js';

const own = (name: string) => new URL(`./browser/${name}`, import.meta.url);

/** The page holds nothing about any buyer. Its script shows one `data-state` at a time. */
export function challengePage(path: string, siteAttributes: string, { page, isForm }: PageAudience): PageContent {
  const state = (name: keyof typeof TEXTS) => html`<p data-state="${name}" hidden>${page.text(TEXTS[name])}</p>`;
  return {
    title: page.text(TEXTS.title),
    head: html`<style>progress{width:70%;accent-color:var(--accent)}#widget>*{display:flex;justify-content:center;margin:1rem -1.25rem 0}</style>`,
    body: html`<div id="challenge" data-url="${path}" data-site-attributes="${siteAttributes}"${isForm && html` data-form`}>
      ${isForm && html`<p class="note">${page.text(COMMON_TEXTS.not_sent)}</p>`}
      <div role="status">${(['working', 'widget', 'passed', 'resend', 'cookies', 'failed'] as const).map(state)}</div>
      <p data-state="working" hidden><progress aria-hidden="true"></progress></p>
      <div id="widget"></div>
      <p data-state="cookies failed" hidden><button class="button" id="again">${page.text(COMMON_TEXTS.try_again)}</button></p>
      ${isForm && html`<div data-state="resend" hidden>${backToForm(page)}</div>`}
      <noscript><p>${page.text(TEXTS.scripts)}</p>${isForm && html`<p>${page.text(COMMON_TEXTS.use_back_button)}</p>`}</noscript>
      </div>`,
    script: readInline(own('page.js')),
  };
}

/** The scripts that the page loads, by their paths below `path`. Three of them are altcha-lib's solver, as installed. */
export async function loadSolver(path: string): Promise<Map<string, Resource>> {
  const library = import.meta.resolve('altcha-lib');
  const files = [
    ...['widgets.js', 'worker.js', 'sha256.js'].map((name) => [name, own(name)] as const),
    ...['pow.js', 'helpers.js', 'types.js'].map((name) => [`altcha/${name}`, new URL(name, library)] as const),
  ];
  const headers = Headers.from({ 'Content-Type': 'text/javascript; charset=utf-8', 'Cache-Control': 'max-age=300' });
  const load = async (file: URL) => new Resource(200, headers, await compress(await readFile(file), headers), 'served');
  return new Map(await Promise.all(files.map(async ([name, file]) => [`${path}/${name}`, await load(file)] as const)));
}
