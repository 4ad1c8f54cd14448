// Commands on keys, strings and hashes. Each takes the keyspace, and then the command's words.
import { pairsOf, refuseOthers, takeOption } from './keyspace.js';
import { OK } from './resp.js';

const remove = (data, ...keys) => keys.filter((key) => data.get(key) !== undefined && data.delete(key)).length;

export const BASIC_COMMANDS = {
  DEL: remove,
  UNLINK: remove,
  EXISTS: (data, ...keys) => keys.filter((key) => data.get(key) !== undefined).length,
  KEYS(data, pattern) {
    if (pattern !== '*') refuseOthers([pattern]);
    return [...data.values.keys()].filter((key) => data.get(key) !== undefined);
  },
  DUMP: (data, key) => JSON.stringify(data.get(key), (_, value) => (value instanceof Map ? [...value] : value)) ?? null,
  FLUSHALL(data) {
    data.restore();
    return OK;
  },
  TIME: (data) => [String(Math.floor(data.now() / 1000)), String(Math.floor((data.now() % 1000) * 1000))],
  PEXPIRE(data, key, milliseconds) {
    if (data.get(key) === undefined) return 0;
    data.expiries.set(key, data.now() + Number(milliseconds));
    return 1;
  },
  PTTL(data, key) {
    if (data.get(key) === undefined) return -2;
    return data.expiries.has(key) ? Math.ceil(data.expiries.get(key) - data.now()) : -1;
  },

  GET: (data, key) => data.get(key) ?? null,
  SET(data, key, value, ...options) {
    const [lifetime, onlyIfNew] = [takeOption(options, 'PX', 1), takeOption(options, 'NX')];
    refuseOthers(options);
    if (onlyIfNew && data.get(key) !== undefined) return null;
    data.delete(key);
    data.values.set(key, value);
    if (lifetime) data.expiries.set(key, data.now() + Number(lifetime[0]));
    return OK;
  },

  HGET: (data, key, field) => data.map(key).get(field) ?? null,
  HMGET: (data, key, ...fields) => fields.map((field) => data.map(key).get(field) ?? null),
  HEXISTS: (data, key, field) => Number(data.map(key).has(field)),
  HGETALL: (data, key) => [...data.map(key)].flat(),
  HKEYS: (data, key) => [...data.map(key).keys()],
  HLEN: (data, key) => data.map(key).size,
  /** Like Redis for a small hash, it returns everything at once. */
  HSCAN(data, key, _cursor, ...options) {
    takeOption(options, 'COUNT', 1);
    refuseOthers(options);
    return ['0', [...data.map(key)].flat()];
  },
  HSET: (data, key, ...words) =>
    data.update(key, (hash) => {
      const before = hash.size;
      for (const [field, value] of pairsOf(words)) hash.set(field, value);
      return hash.size - before;
    }),
  HSETNX: (data, key, field, value) => (data.map(key).has(field) ? 0 : BASIC_COMMANDS.HSET(data, key, field, value)),
  HDEL: (data, key, ...fields) => data.update(key, (hash) => fields.filter((field) => hash.delete(field)).length),
};
