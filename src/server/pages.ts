import { createHash } from 'node:crypto';
import type { Config } from '../config/config.js';
import { type LogoFile, readPages } from '../config/pages.js';
import { Headers, type Plugin, Reply } from '../sdk/index.js';
import { COMMON_TEXTS } from '../sdk/pages/common-texts.js';
import { Pages } from '../sdk/pages/pages.js';
import { REFUSAL_TEXTS } from '../sdk/pages/refusal-texts.js';
import { styleFor } from '../sdk/pages/style.js';
import { BUYER_TEXTS } from './buyers/status/texts.js';

/** The config's pages, and the answer at `/.sluice/logo` if its logo is a file. */
export function loadPages(config: Config, plugins: Iterable<Plugin>): { pages: Pages; logo: Reply | undefined } {
  const groups = [COMMON_TEXTS, REFUSAL_TEXTS, BUYER_TEXTS, ...[...plugins].map(({ texts }) => texts ?? {})];
  const known = groups.flatMap((group) => Object.values(group));
  const { logo, colour, languages, ...rest } = readPages(config.root.at('pages'), config.folder, known);
  const isFile = typeof logo === 'object';
  return {
    pages: new Pages({ ...rest, logo: isFile ? urlOf(logo) : logo, style: styleFor(colour) }, languages),
    logo: isFile ? replyWith(logo) : undefined,
  };
}

/** It changes with the file, so that browsers may keep the logo. */
const urlOf = ({ bytes }: LogoFile) => `/.sluice/logo?${createHash('sha256').update(bytes).digest('hex').slice(0, 12)}`;

function replyWith({ type, bytes }: LogoFile): Reply {
  const headers = Headers.from({
    'Content-Type': type,
    'Cache-Control': 'public, max-age=86400',
    // An SVG may have scripts, which must not run on the shop's origin.
    'Content-Security-Policy': 'sandbox',
  });
  return new Reply(200, headers, bytes, 'served');
}
