// All that a plugin may import, as `sluice-gateway/sdk`. docs/sdk.md describes the core, and docs/sdk-reference.md the rest.

// The core: define a plugin, read a field, refuse, watch the outcome, count, keep state, call the shop.
export { z } from 'zod';
// General building blocks, which the gateway uses too.
export { AppendLog } from '../lib/append-log.js';
export { type BackoffPolicy, backoff } from '../lib/backoff.js';
export { BloomFilter } from '../lib/bloom-filter.js';
export { Coalescer } from '../lib/coalescer.js';
export { unlessAborted, within } from '../lib/deadline.js';
export { causeOf } from '../lib/errors.js';
export { Fingerprint } from '../lib/fingerprint.js';
export { OutageTracker } from '../lib/outage-tracker.js';
export { percentDecodeBytes } from '../lib/percent-decode.js';
export { readLines } from '../lib/read-lines.js';
export { SharedTable, type TableShape } from '../lib/shared-table.js';
export { lock, unlock } from '../lib/spin-lock.js';
export type { Task } from '../lib/task-scope.js';
export { ThreadChannel } from '../lib/thread-channel.js';
export { throttleLog } from '../lib/throttle.js';
export { WaitQueue, type WaitQueueEntry, type WaitQueueLimits } from '../lib/wait-queue.js';
// The admin port, other gateways, and the keys and addresses that limits go by.
export { type AdminCall, AdminProblem, type AdminRole, type AdminRoute, readInput } from './admin.js';

// The shop's answers, and answers that are served from memory.
export { askForReadable, MAX_READ_BYTES, textOf } from './answer-body.js';
export type { Bans } from './bans.js';
export { Basket } from './basket.js';
export {
  type AmqpOptions,
  amqpKeys,
  amqpName,
  type BrokerMessage,
  type Brokers,
  type BrokerTarget,
  type Consumer,
  type KafkaOptions,
  kafkaKeys,
  kafkaName,
  type MessageHandler,
  type Publisher,
  type PublishResult,
  type ReceivedMessage,
  type UnsentReason,
} from './brokers.js';
export type { AccountLookup, Buyer, Buyers, LookupMode } from './buyers.js';
export { addLine, Catalogue, type OrderLine } from './catalogue.js';
// Stock.
export type { Attempt, ClaimState, Reservation, ShopResult } from './claims.js';
export { type Bodies, compress, sizeOfBodies, unpooled } from './compression.js';
// Names of earlier releases.
export {
  type Answer,
  type Errand,
  type Judge,
  LARGEST_READ,
  Line,
  type LineLimits,
  nameClaims,
  type OtherRoute,
  type Parcel,
  type Place,
  type Progress,
  type Queued,
  type Ruling,
  type Settling,
  type Ticket,
  type TicketTerms,
  takeTickets,
  type Wanted,
} from './deprecated.js';
export { type BallotDocument, type BallotEntries, commitmentOf, drawKey, laneShuffle } from './draw.js';
export type { Board, BoardEntry, Fleet, Keyring, RedisScript, SharedRedis } from './fleet.js';
export { Headers, type ReadonlyHeaders } from './headers.js';
export type {
  BatchShape,
  HostFields,
  HostGateway,
  HostShop,
  HostState,
  RouteHandle,
  Subrequest,
  SubrequestResult,
} from './host.js';
export type { Ledger, SettlementOptions } from './host-ledger.js';
export { httpDate, isNotModified } from './http-conditions.js';
export type { IdList } from './id-list.js';
export { type Invitation, readInvitation, signInvitation } from './invitation.js';
export { compileKey, type Key } from './key.js';
export {
  type Announcement,
  type Callback,
  foldSku,
  isOrderId,
  type OrderClaim,
  type PendingCallback,
  type Product,
  type Sale,
  type SaleState,
  type Settled,
  type SettlementAction,
  type SettlementTarget,
  STOCK_REFUSALS,
} from './ledger.js';
export { type Network, Networks, network } from './networks.js';
// Pages for browsers.
export { COMMON_TEXTS } from './pages/common-texts.js';
export { Html, type HtmlValue, html } from './pages/html.js';
export { nextPath } from './pages/next-path.js';
export type { PageContent, PageWriter } from './pages/page-writer.js';
export { type Pages, wantsPage } from './pages/pages.js';
export { backToForm, type PageAudience, type RefusalPage } from './pages/refusal-page.js';
export { REFUSAL_TEXTS } from './pages/refusal-texts.js';
export { readInline } from './pages/style.js';
export { defineTexts, type PageText, type PageTexts } from './pages/texts.js';
export { definePlugin, type Host, OptionError, type Plugin, type StandardSchema, type Step } from './plugin.js';
export { ProductLookup, productQuery } from './product-lookup.js';
export type {
  ConsumerReport,
  OrderProgress,
  OrderQueue,
  QueuedOrder,
  QueueEntry,
  QueueReceipt,
  ReportTerms,
} from './queue.js';
export { REASONS, type Reason } from './reasons.js';
export {
  pageReply,
  Refusal,
  type RefusalOptions,
  Reply,
  type ReplyOptions,
  refusal,
  reply,
  type Wording,
} from './reply.js';
export { type Field, type Inbound, type Server, Unreadable, type Upstream } from './request.js';
export { followUser, type ReservationOptions, reserveAll, setClaimHeaders, signing, takeAll } from './reservations.js';
export { notModified, Resource } from './resource.js';
export {
  type AnswerClassifier,
  type Condition,
  type Conditions,
  conditions,
  jsonAt,
  jsonPath,
  parseJson,
  type Rule,
  type Rules,
  rules,
} from './rules.js';
export { isRouteField, type Screen } from './screen.js';
export { applyCookies, onBehalfOf, type ShopQuery, shopPath, shopQuery, valueIn } from './shop-query.js';
export { Shuffle } from './shuffle.js';
export { SoldOutDetector } from './sold-out.js';
export type { CartReport, ChainTraits, StockTraits } from './step.js';
export type { Clock, Counter, Histogram, Log, Metrics } from './telemetry.js';
export {
  count,
  duration,
  fieldName,
  headerValue,
  instant,
  type LongField,
  longFormOf,
  oneOrMore,
  parsed,
  pattern,
  type Rate,
  rate,
  ratio,
  redisUrl,
  size,
  wording,
} from './values.js';
export type { Outcome, Verdict, Watcher } from './watcher.js';
