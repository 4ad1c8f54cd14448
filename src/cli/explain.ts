import { readFileSync } from 'node:fs';
import { Command } from 'commander';
import { readSource } from '../config/source.js';
import { Request } from '../fields/request.js';
import { addressResolverFor, type ClientAddressResolver } from '../http/downstream/client-address.js';
import { admittedHeaders } from '../http/header-rules.js';
import { peekSecret } from '../ledger/record/state-dir.js';
import { isHopHeader } from '../sdk/headers.js';
import { Headers } from '../sdk/index.js';
import { explainRequest } from '../server/explain.js';
import { fromSource, Worker } from '../server/worker.js';
import { type ConfigOption, collectHeader, configOption } from './options.js';

interface ExplainOptions extends ConfigOption {
  request?: string;
  header?: [string, string][];
  cookie?: string[];
  data?: string[];
  dataRaw?: string[];
  json?: string[];
  from: string;
}

const collect = (value: string, earlier: string[] = []) => [...earlier, value];

const contentOf = (data: string) =>
  data.startsWith('@') ? readFileSync(data === '@-' ? 0 : data.slice(1), 'utf8') : data;

/** Builds the request as curl would. The target is not normalised, since its spelling may be what is being tested. */
function requestOf(url: string, options: ExplainOptions, addresses: ClientAddressResolver): Request {
  const { header = [], cookie, data = [], dataRaw = [], json } = options;
  const [, host, rest = ''] = /^(?:[a-z]+:\/\/)?([^/?]*)(.*)$/is.exec(url) ?? [];
  const parts = json?.map(contentOf) ?? [...data.map(contentOf), ...dataRaw];
  const body = parts.length > 0 ? Buffer.from(parts.join(json ? '' : '&')) : undefined;
  const given = new Headers();
  for (const [name, value] of header) if (!isHopHeader(name)) given.append(name, Buffer.from(value).toString('latin1'));
  if (cookie) given.append('Cookie', Buffer.from(cookie.join('; ')).toString('latin1'));
  if (!given.get('host')) given.append('Host', host || 'localhost');
  if (body && !given.get('content-type'))
    given.append('Content-Type', json ? 'application/json' : 'application/x-www-form-urlencoded');

  const peer = addresses.peer(options.from);
  const headers = admittedHeaders([...given.lines], peer.trusted);
  const method = options.request?.toUpperCase() ?? (body ? 'POST' : 'GET');
  return new Request(method, rest.startsWith('/') ? rest : `/${rest}`, headers, addresses.sender(peer, headers), body);
}

export const explain = new Command('explain')
  .description("show a request's route, its fields as they are read, and its chain; nothing is sent or changed")
  .argument('<url>', 'a path, or a whole URL')
  .addOption(configOption())
  .option('-X, --request <method>', 'the method (default: GET, or POST with a body)')
  .option('-H, --header <line>', 'a header, as "Name: value"', collectHeader)
  .option('-b, --cookie <pairs>', 'cookies, as "name=value"', collect)
  .option('-d, --data <data>', 'a form body, or @FILE', collect)
  .option('--data-raw <data>', 'the same, without @FILE', collect)
  .option('--json <data>', 'a JSON body, or @FILE', collect)
  .option('--from <address>', 'the other end of the connection', '127.0.0.1')
  .action(async (url: string, options: ExplainOptions) => {
    const { config, live } = await fromSource(readSource(options.config, process.env), (config, plugins) => {
      // A gateway without a secret would make one in state_dir.
      const secret = config.secret ?? (config.redis ? undefined : peekSecret(config.stateDir));
      return new Worker({ ...config, secret }, plugins, {});
    });
    const request = requestOf(url, options, addressResolverFor(config));
    console.log((await explainRequest(live.routes, request)).join('\n'));
  });
