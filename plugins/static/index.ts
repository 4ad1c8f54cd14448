import { statSync } from 'node:fs';
import { resolve } from 'node:path';
import {
  definePlugin,
  headerValue,
  type Inbound,
  OptionError,
  parsed,
  type Reply,
  refusal,
  reply,
  size,
  z,
} from 'sluice-gateway/sdk';
import { type FileLookup, Files } from './files.js';

const schema = z.strictObject({
  root: parsed('a folder', (text) => text || undefined),
  prefix: parsed('a path such as /assets', (text) =>
    /^\/[^*:?]*$/.test(text) ? text.replace(/\/+$/, '') : undefined,
  ).prefault('/'),
  index: parsed('a file name such as index.html', (text) =>
    /^[^./\\][^/\\]*$/.test(text) ? text : undefined,
  ).prefault('index.html'),
  cache_control: headerValue().prefault('public, max-age=60'),
  missing: z.enum(['not_found', 'pass']).default('not_found'),
  max_size: size().prefault('64MB'),
  max_file_size: size()
    .refine((bytes) => bytes <= 2 ** 30, 'expected at most 1GB')
    .prefault('128MB'),
});

const NOT_FOUND = refusal('not_found');
const OVERLOADED = refusal('overloaded', { retryAfter: 1 });
const READ_ONLY = refusal('bad_request', { status: 405, wording: { headers: { Allow: 'GET, HEAD' } } });

export default definePlugin({
  name: 'static',
  schema,
  create({ prefix, missing, ...rest }, host) {
    const options = { ...rest, root: resolve(host.gateway.configDir, rest.root) };
    if (!statSync(options.root, { throwIfNoEntry: false })?.isDirectory()) {
      throw new OptionError(`expected a folder, but there is none at ${options.root}`, 'root');
    }
    const files = new Files(options, host.clock);
    const labels = { route: host.route, entry: host.id.slice(host.route.length + 1) };
    host.metrics.gauge('sluice_static_bytes', 'Memory that files take.', labels, () => files.bytes);
    const passes = missing === 'pass';
    const lowerCasePrefix = prefix.toLowerCase();

    /** As routes are matched, the prefix's letter case does not count. */
    function pathBelow({ path, target }: Inbound): string | undefined {
      const below = path.slice(prefix.length);
      if (path.slice(0, prefix.length).toLowerCase() !== lowerCasePrefix || /^[^/]/.test(below)) return undefined;
      return below !== '/' && /^[^?]*\/(?:\?|$)/.test(target) ? `${below}/` : below;
    }

    function answer(request: Inbound, found: FileLookup): Reply | undefined {
      if (typeof found !== 'string') return found.replyTo(request);
      if (found === 'folder') return toFolder(request);
      if (found === 'busy') return OVERLOADED;
      return passes ? undefined : NOT_FOUND;
    }

    return {
      chain: { screens: false },
      onRequest(request) {
        if (request.method !== 'GET' && request.method !== 'HEAD') return passes ? undefined : READ_ONLY;
        const path = pathBelow(request);
        const found = path === undefined ? 'missing' : files.find(path);
        return found instanceof Promise ? found.then((late) => answer(request, late)) : answer(request, found);
      },
    };
  },
});

/** Relative links in an index file need the final slash. The path is normalised, so it cannot name another host. */
function toFolder({ path, target }: Inbound): Reply {
  const query = /\?.*/.exec(target)?.[0] ?? '';
  return reply({ status: 301, headers: { Location: `${path.split('/').map(encodeURIComponent).join('/')}/${query}` } });
}
