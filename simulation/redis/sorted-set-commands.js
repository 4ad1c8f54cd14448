import { pairsOf, refuseOthers, takeOption } from './keyspace.js';

function scoreOf(word) {
  const score = Number(word.replace('inf', 'Infinity'));
  if (Number.isNaN(score)) refuseOthers([word]);
  return score;
}

const written = (score) => String(score).replace('Infinity', 'inf');

const inOrder = (entries) => entries.sort((a, b) => a[1] - b[1] || (a[0] < b[0] ? -1 : 1));

function byScore(data, key, min, max) {
  const [from, to] = [min, max].map((bound) => scoreOf(bound.replace('(', '')));
  const isWithin = ([, score]) =>
    (min[0] === '(' ? score > from : score >= from) && (max[0] === '(' ? score < to : score <= to);
  return inOrder([...data.map(key)].filter(isWithin));
}

function byMember(data, key, min, max) {
  const [from, to] = [min.slice(1), max.slice(1)];
  const isWithin = ([member]) =>
    (min === '-' || (min[0] === '(' ? member > from : member >= from)) &&
    (max === '+' || (max[0] === '(' ? member < to : member <= to));
  return inOrder([...data.map(key)].filter(isWithin));
}

function listed(entries, options) {
  const withScores = takeOption(options, 'WITHSCORES');
  const [offset, count] = takeOption(options, 'LIMIT', 2)?.map(Number) ?? [0, -1];
  refuseOthers(options);
  const page = entries.slice(offset, count < 0 ? undefined : offset + count);
  return page.flatMap(([member, score]) => (withScores ? [member, written(score)] : member));
}

const remove = (data, key, ...members) => data.update(key, (set) => members.filter((one) => set.delete(one)).length);

export const SORTED_SET_COMMANDS = {
  ZADD: (data, key, ...words) =>
    data.update(key, (set) => {
      const before = set.size;
      for (const [score, member] of pairsOf(words)) set.set(member, scoreOf(score));
      return set.size - before;
    }),
  ZREM: remove,
  ZREMRANGEBYSCORE: (data, key, min, max) => remove(data, key, ...listed(byScore(data, key, min, max), [])),
  ZPOPMIN(data, key, count = 1) {
    const entries = inOrder([...data.map(key)]).slice(0, Number(count));
    remove(data, key, ...listed(entries, []));
    return listed(entries, ['WITHSCORES']);
  },
  ZCARD: (data, key) => data.map(key).size,
  ZSCORE: (data, key, member) => (data.map(key).has(member) ? written(data.map(key).get(member)) : null),
  ZLEXCOUNT: (data, key, min, max) => byMember(data, key, min, max).length,
  ZRANGE: (data, key, start, stop, ...options) =>
    listed(inOrder([...data.map(key)]).slice(Number(start), Number(stop) + 1 || undefined), options),
  ZRANGEBYLEX: (data, key, min, max, ...options) => listed(byMember(data, key, min, max), options),
  ZRANGEBYSCORE: (data, key, min, max, ...options) => listed(byScore(data, key, min, max), options),
  ZREVRANGEBYSCORE: (data, key, max, min, ...options) => listed(byScore(data, key, min, max).reverse(), options),
};
