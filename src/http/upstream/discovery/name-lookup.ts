import type { RecordWithTtl, SrvRecord } from 'node:dns';
import { Resolver } from 'node:dns/promises';
import { readFile } from 'node:fs/promises';
import { isIP } from 'node:net';
import pLimit from 'p-limit';
import { type DiscoverConfig, MAX_DISCOVERED_WEIGHT } from '../../../config/discover.js';
import { within } from '../../../lib/deadline.js';
import { candidatesFor, parseResolvConf } from './search-list.js';
import { isServiceName, MAX_SERVERS, type ServerEndpoint } from './server-table.js';

const QUERY = { timeout: 1000, tries: 2 };
const LOOKUP_TIMEOUT_MS = 10_000;
const TARGETS_AT_ONCE = 16;

/** The resolver has answered that there is no such name, or no record of that type. */
const NO_RECORDS = new Set(['ENOTFOUND', 'ENODATA']);

export interface TimedEndpoint extends ServerEndpoint {
  /** In milliseconds. */
  readonly ttl: number;
}

/** Looks up one configured server's name, again and again. */
export class NameLookup {
  readonly #name: string;
  readonly #port: number;
  readonly #weight: number;
  readonly #config: DiscoverConfig;
  /** The records of the last look-up that succeeded, and of the one under way, by their question. */
  #earlier = new Map<string, RecordWithTtl[]>();
  #latest = new Map<string, RecordWithTtl[]>();
  #resolver: Resolver | undefined;

  constructor({ url, weight }: { url: string; weight: number }, config: DiscoverConfig) {
    const { hostname, port, protocol } = new URL(url);
    this.#name = hostname.replace(/^\[|\]$/g, '');
    this.#port = Number(port || (protocol === 'https:' ? 443 : 80));
    this.#weight = weight;
    this.#config = config;
  }

  /** Rejects rather than find nothing. One call at a time. */
  async run(): Promise<TimedEndpoint[]> {
    if (isIP(this.#name)) return [this.#endpointAt({ address: this.#name, ttl: Infinity })];
    // A new resolver has no cached answers, and sees a changed resolv.conf.
    const resolver = new Resolver(QUERY);
    if (this.#config.resolvers) resolver.setServers(this.#config.resolvers);
    this.#resolver = resolver;
    this.#latest = new Map();
    try {
      const endpoints = await within(LOOKUP_TIMEOUT_MS, this.#search());
      this.#earlier = this.#latest;
      return endpoints;
    } finally {
      this.cancel();
    }
  }

  cancel(): void {
    this.#resolver?.cancel();
    this.#resolver = undefined;
  }

  /** A failure ends the search, since the same name in a later domain may be another service. */
  async #search(): Promise<TimedEndpoint[]> {
    const system = parseResolvConf(await readFile('/etc/resolv.conf', 'utf8').catch(() => ''));
    const names = candidatesFor(this.#name, { ...system, domains: this.#config.search ?? system.domains });
    for (const name of names) {
      const endpoints = isServiceName(name)
        ? await this.#services(name)
        : (await this.#addresses(name)).map((record) => this.#endpointAt(record));
      if (endpoints.length > 0) return endpoints;
    }
    throw new Error(`no records for ${names.join(', ')}`);
  }

  #endpointAt({ address, ttl }: RecordWithTtl): TimedEndpoint {
    return { host: address, port: this.#port, priority: 0, weight: this.#weight, ttl: ttl * 1000 };
  }

  /** Node does not report an SRV record's own TTL, so its target's counts. */
  async #services(name: string): Promise<TimedEndpoint[]> {
    const all = await this.#ask((resolver) => resolver.resolveSrv(name));
    // The target "." says that there is no such service.
    const records = all
      .filter(({ name, port }) => name !== '' && name !== '.' && port > 0)
      .sort((a, b) => a.priority - b.priority || a.name.localeCompare(b.name) || a.port - b.port)
      .slice(0, MAX_SERVERS);
    const found = await pLimit(TARGETS_AT_ONCE).map(records, async (record) => {
      const service = { port: record.port, priority: record.priority, weight: weightOf(record, records) };
      return (await this.#addresses(record.name)).map((address) => ({ ...this.#endpointAt(address), ...service }));
    });
    if (all.length > 0 && found.flat().length === 0) throw new Error(`no target of ${name} has an address`);
    return found.flat();
  }

  /** Some resolvers fail for one family only. That family then keeps its earlier records. */
  async #addresses(name: string): Promise<RecordWithTtl[]> {
    const latest = this.#latest;
    const failures: unknown[] = [];
    const families = (['resolve4', 'resolve6'] as const).map(async (method) => {
      const question = `${method} ${name}`;
      const records = await this.#ask((resolver) => resolver[method](name, { ttl: true })).catch((error: unknown) => {
        failures.push(error);
        return undefined;
      });
      latest.set(question, records ?? this.#earlier.get(question) ?? []);
      return { isFresh: Boolean(records?.length), records: latest.get(question) ?? [] };
    });
    const answers = await Promise.all(families);
    if (failures.length > 0 && !answers.some(({ isFresh }) => isFresh)) throw failures[0];
    return answers.flatMap(({ records }) => records);
  }

  async #ask<Found>(query: (resolver: Resolver) => Promise<Found[]>): Promise<Found[]> {
    if (!this.#resolver) throw new Error('the look-up was cancelled');
    return query(this.#resolver).catch((error: NodeJS.ErrnoException) => {
      if (NO_RECORDS.has(error.code ?? '')) return [];
      throw error;
    });
  }
}

/** Relative to the heaviest of its priority. So equal weights stay the same when their number changes, as in Kubernetes. */
function weightOf({ priority, weight }: SrvRecord, all: readonly SrvRecord[]): number {
  const heaviest = Math.max(...all.filter((other) => other.priority === priority).map((other) => other.weight));
  return Math.max(1, Math.round(MAX_DISCOVERED_WEIGHT * (heaviest === 0 ? 1 : weight / heaviest)));
}
