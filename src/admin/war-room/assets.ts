import { createHash } from 'node:crypto';
import { readdir, readFile } from 'node:fs/promises';
import { extname, sep } from 'node:path';
import { moduleResolve } from 'import-meta-resolve';

export interface Asset {
  readonly headers: Record<string, string>;
  readonly body: string;
}

const PAGE = new URL('./page/', import.meta.url);
const FOLDER = '/war-room/';

const TYPES: Record<string, string> = { '.js': 'text/javascript', '.css': 'text/css', '.svg': 'image/svg+xml' };

/** The modules of lit-html that the page needs. They are served from its package. */
const LIT = ['lit-html.js', 'directive.js', 'directive-helpers.js', 'directives/repeat.js'];

let assets: Promise<Map<string, Asset>> | undefined;

/** The war room's files hold no figures, so they need no token. No request's path reaches the file system. */
export async function assetAt(path: string): Promise<Asset | undefined> {
  if (path !== '/' && !path.startsWith(FOLDER)) return undefined;
  assets ??= readAssets().catch((error: unknown) => {
    assets = undefined;
    throw error;
  });
  return (await assets).get(path);
}

async function readAssets(): Promise<Map<string, Asset>> {
  const lit = moduleResolve('lit-html', new URL(import.meta.url), new Set(['browser', 'import']));
  const own = (await readdir(PAGE, { recursive: true })).map((name) => name.replaceAll(sep, '/'));
  const files = [
    ...own.map((name) => ({ name, url: new URL(name, PAGE) })),
    ...LIT.map((name) => ({ name: `lit-html/${name}`, url: new URL(name, lit) })),
  ];
  const html = await readFile(new URL('index.html', PAGE), 'utf8');
  const found = new Map([['/', asset('text/html', html, { 'Content-Security-Policy': policyFor(html) })]]);
  for (const { name, url } of files) {
    const type = TYPES[extname(name)];
    if (type) found.set(FOLDER + name, asset(type, await readFile(url, 'utf8')));
  }
  return found;
}

function asset(type: string, body: string, headers = {}): Asset {
  return { headers: { 'Content-Type': `${type}; charset=utf-8`, ...headers }, body };
}

function policyFor(html: string): string {
  // An import map can only be inline.
  const [, importMap = ''] = /<script type="importmap">(.*?)<\/script>/s.exec(html) ?? [];
  return [
    "default-src 'none'",
    `script-src 'self' 'sha256-${createHash('sha256').update(importMap).digest('base64')}'`,
    "style-src 'self'",
    "img-src 'self'",
    "connect-src 'self'",
    "base-uri 'none'",
    "form-action 'none'",
    "frame-ancestors 'none'",
    "require-trusted-types-for 'script'",
    'trusted-types lit-html',
  ].join('; ');
}
