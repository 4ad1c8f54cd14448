// A stream is `{ entries, last, groups }`, an entry `{ id, fields }`, and an id a pair of numbers.
import { refuseOthers, takeOption } from './keyspace.js';
import { OK } from './resp.js';

const NO_GROUP = { err: 'NOGROUP No such key or consumer group' };

const compare = (a, b) => a[0] - b[0] || a[1] - b[1];
const written = (id) => `${id[0]}-${id[1]}`;
const asReply = ({ id, fields }) => [written(id), fields];

/** `missing` stands for the second part, if the word has none. */
function idOf(word, missing = 0) {
  if (word === '-' || word === '+') return word === '-' ? [0, 0] : [Infinity, 0];
  const [first, second = missing] = word.split('-').map(Number);
  if (Number.isNaN(first + second)) refuseOthers([word]);
  return [first, second];
}

const newStream = () => ({ entries: [], last: [0, 0], groups: new Map() });
const streamOf = (data, key) => data.get(key) ?? newStream();

function between(data, key, start, end) {
  const [from, to] = [idOf(start.replace('(', '')), idOf(end.replace('(', ''), Infinity)];
  const isAfterStart = (id) => (start[0] === '(' ? compare(id, from) > 0 : compare(id, from) >= 0);
  const isBeforeEnd = (id) => (end[0] === '(' ? compare(id, to) < 0 : compare(id, to) <= 0);
  return streamOf(data, key).entries.filter(({ id }) => isAfterStart(id) && isBeforeEnd(id));
}

function firstOf(entries, options) {
  const count = Number(takeOption(options, 'COUNT', 1)?.[0] ?? Infinity);
  refuseOthers(options);
  return entries.slice(0, count);
}

/** Returns how many entries it has removed. */
function keepOnly(stream, isKept) {
  const before = stream.entries.length;
  stream.entries = stream.entries.filter(isKept);
  return before - stream.entries.length;
}

function trim(stream, strategy, limit) {
  if (strategy === 'MINID') return keepOnly(stream, ({ id }) => compare(id, idOf(limit)) >= 0);
  return keepOnly(stream, (_entry, index, all) => index >= all.length - Number(limit));
}

export const STREAM_COMMANDS = {
  XADD(data, key, ...words) {
    const maxLength = words[0] === 'MAXLEN' ? words.splice(0, words[1] === '~' ? 3 : 2).at(-1) : undefined;
    const [stream, id] = [streamOf(data, key), idOf(words[0])];
    if (compare(id, stream.last) <= 0)
      return { err: 'ERR The ID specified in XADD is equal or smaller than the target stream top item' };
    stream.entries.push({ id, fields: words.slice(1) });
    stream.last = id;
    if (maxLength) trim(stream, 'MAXLEN', maxLength);
    data.values.set(key, stream);
    return written(id);
  },
  XTRIM(data, key, strategy, limit, ...options) {
    refuseOthers(options);
    return trim(streamOf(data, key), strategy, limit);
  },
  XDEL: (data, key, ...words) =>
    keepOnly(streamOf(data, key), ({ id }) => words.every((word) => compare(id, idOf(word)) !== 0)),
  XLEN: (data, key) => streamOf(data, key).entries.length,
  XRANGE: (data, key, start, end, ...options) => firstOf(between(data, key, start, end), options).map(asReply),
  XREVRANGE: (data, key, end, start, ...options) =>
    firstOf(between(data, key, start, end).reverse(), options).map(asReply),

  XGROUP(data, action, key, name, from, ...options) {
    if (takeOption(options, 'MKSTREAM')) data.values.set(key, streamOf(data, key));
    refuseOthers(action === 'CREATE' ? options : [action]);
    const groups = data.get(key)?.groups;
    if (!groups) return { err: 'ERR The XGROUP subcommand requires the key to exist' };
    if (groups.has(name)) return { err: 'BUSYGROUP Consumer Group name already exists' };
    groups.set(name, { delivered: idOf(from), pending: new Set() });
    return OK;
  },
  /** It hands out only new entries, and does not keep track of consumers. */
  XREADGROUP(data, _group, name, _consumer, ...options) {
    const [key, from] = takeOption(options, 'STREAMS', 2);
    if (from !== '>') refuseOthers([from]);
    const group = streamOf(data, key).groups.get(name);
    if (!group) return NO_GROUP;
    const entries = firstOf(between(data, key, `(${written(group.delivered)}`, '+'), options);
    for (const { id } of entries) group.pending.add(written(id));
    group.delivered = entries.at(-1)?.id ?? group.delivered;
    return entries.length > 0 ? [[key, entries.map(asReply)]] : null;
  },
  XCLAIM(data, key, name, _consumer, _idleTime, word, ...options) {
    refuseOthers(takeOption(options, 'JUSTID') ? options : ['of whole entries']);
    const group = streamOf(data, key).groups.get(name);
    return group ? [written(idOf(word))].filter((id) => group.pending.has(id)) : NO_GROUP;
  },
  XACK(data, key, name, ...words) {
    const group = streamOf(data, key).groups.get(name);
    return words.filter((word) => group?.pending.delete(written(idOf(word)))).length;
  },
  XINFO(data, subject, key) {
    if (subject !== 'GROUPS') refuseOthers([subject]);
    const describe = ([name, { pending, delivered }]) =>
      Object.entries({ name, pending: pending.size, 'last-delivered-id': written(delivered) }).flat();
    return data.get(key) ? [...data.get(key).groups].map(describe) : { err: 'ERR no such key' };
  },
};
