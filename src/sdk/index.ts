// All that a plugin may import, as `sluice-gateway/sdk`.
export { z } from 'zod';
export { AdminProblem, type AdminRoute, readInput } from './admin.js';
export { Fingerprint } from './fingerprint.js';
export type { Board, BoardEntry, Fleet, Keyring, RedisScript, SharedRedis } from './fleet.js';
export { Headers, type ReadonlyHeaders } from './headers.js';
export {
  type Attempt,
  foldSku,
  type Judgement,
  type Ledger,
  type Sale,
  type SaleState,
  STOCK_REFUSALS,
  type Ticket,
  takeTickets,
} from './ledger.js';
export { Line, type LineLimits, type Place } from './line.js';
export { lock, unlock } from './lock.js';
export { type Network, Networks, network } from './networks.js';
export {
  type Answer,
  type Clock,
  type Counter,
  definePlugin,
  type Errand,
  type Host,
  type Log,
  type Metrics,
  OptionError,
  type Outcome,
  type Plugin,
  type StandardSchema,
  type Step,
  type Verdict,
  type Watcher,
} from './plugin.js';
export { REASONS, type Reason } from './reasons.js';
export { Refusal, type RefusalOptions, Reply, type ReplyOptions, refusal, reply, type Wording } from './reply.js';
export { type Field, type Inbound, type Server, Unreadable, type Upstream } from './request.js';
export {
  count,
  duration,
  fieldName,
  oneOrMore,
  parsed,
  type Rate,
  rate,
  ratio,
  redisUrl,
  size,
  wording,
} from './values.js';
