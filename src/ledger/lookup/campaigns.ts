import { within } from '../../lib/deadline.js';
import type { Log } from '../../sdk/index.js';
import { type Command, type CommandResult, isPutOff, type ResultCode } from '../model/commands.js';
import { type Claim, dueOf, isTaken } from '../model/records.js';
import { CALL_TIMEOUT_MS } from '../model/timing.js';
import type { SaleTables } from '../record/database/tables.js';
import { type BuyerLease, BuyerLeases } from './buyer-leases.js';
import type { Apply, LookupContext } from './context.js';

// Both leave time for the step itself, because a call that times out marks the sale as unreachable for every buyer.
const MAX_LEASE_WAIT_MS = CALL_TIMEOUT_MS / 2;
const MAX_COUNTED_BY_MS = CALL_TIMEOUT_MS * 0.75;

const MAX_LOGGED_CAMPAIGNS = 1000;

/** A step that can give a buyer units. */
export type TakingStep = Extract<Command, { op: 'claim' | 'cart' | 'pay' | 'move' | 'ordered' | 'settle' | 'expect' }>;

export function canTakeUnits(command: Command): command is TakingStep {
  const { op } = command;
  if (op === 'settle') return command.how === 'confirm' || command.how === 'doubt';
  if (op === 'cart') return command.attempt !== undefined;
  return op === 'claim' || op === 'pay' || op === 'move' || op === 'ordered' || op === 'expect';
}

type UndoableStep = Extract<TakingStep, { op: 'claim' | 'cart' | 'pay' }>;

/** Whether a gateway undoes the step when its reply is lost. */
const isUndoable = (step: TakingStep): step is UndoableStep =>
  step.op === 'claim' || step.op === 'cart' || step.op === 'pay';

/** The steps that give back what a step has taken. A hold that a payment took again lapses as soon as it is unpinned. */
function undoingSteps(step: UndoableStep, { claims }: CommandResult): Command[] {
  if (step.op === 'claim') return [{ op: 'undo', id: step.id }];
  const [buyer, attempt] = [step.buyer, step.attempt as string];
  if (step.op === 'pay') return [{ op: 'unpay', buyer, attempt, order: step.order }];
  const pinned = claims.filter((claim) => claim.attempt === attempt);
  return [{ op: 'unpay', buyer, attempt }, ...pinned.map(({ id }): Command => ({ op: 'undo', id }))];
}

/** Whether a step that was allowed no units may have been refused for that reason. */
const mayWantUnits = ({ code }: CommandResult) => code === 'limit_reached' || code === 'hold_expired';

/** Why a buyer's units in a campaign are not known. */
type Obstacle = Extract<ResultCode, 'sale_frozen' | 'try_again'>;

type CampaignsContext = Pick<LookupContext, 'index' | 'directory' | 'campaigns' | 'fileSales' | 'call' | 'settle'> & {
  log: Pick<Log, 'error'>;
  /** Set if there is a database. */
  recorded: Pick<SaleTables, 'unitsOf'> | undefined;
};

/**
 * Keeps one limit over many sales. No step can be atomic over them, so the buyer's steps take a lease, and each adds up
 * the buyer's units in the other sales. There is no counter of its own that could drift from the claims.
 *
 * Redis can lose a link or a lease, so a database has the last word on the buyer's sales. A step that can be undone asks
 * it after its commit: of two such steps, at least one then sees the other, and a refused buyer costs no query.
 */
export class Campaigns {
  readonly #context: CampaignsContext;
  readonly #leases: BuyerLeases;
  readonly #loggedAsMissing = new Set<string>();

  constructor(context: CampaignsContext) {
    this.#context = context;
    this.#leases = new BuyerLeases(context.index);
  }

  /** Runs the step with `per_user` lowered to what the campaign leaves the buyer. */
  async run(campaign: string, sale: string, step: TakingStep, apply: Apply): Promise<CommandResult> {
    const began = performance.now();
    const isNewClaim = step.op === 'claim' || step.op === 'cart';
    const limit = this.#context.campaigns().get(campaign)?.per_user ?? Infinity;
    if (limit === Infinity && isNewClaim) {
      this.#logMissing(campaign, sale);
      return withoutNewUnits(sale, step, 'try_again', apply);
    }
    const uncounted = await withoutCount(sale, step, apply);
    if (uncounted) return uncounted;
    const buyers = await buyersOf(sale, step, apply);
    if (!Array.isArray(buyers)) return buyers;
    if (buyers.length === 0) return apply(sale, { ...step, per_user: 0 });

    const leases = new Map<string, BuyerLease>();
    const release = async (isUnused: boolean) =>
      !(await Promise.all([...leases.values()].map((lease) => lease.release(isUnused)))).includes(false);
    let result: CommandResult;
    try {
      for (const buyer of buyers) {
        const lease = await this.#leases.take({ campaign, buyer, sale, until: began + MAX_LEASE_WAIT_MS });
        if (!lease) break;
        leases.set(buyer, lease);
      }
      const counting = leases.size < buyers.length ? undefined : this.#countAll(campaign, sale, step, leases, apply);
      const timeLeft = Math.max(0, began + MAX_COUNTED_BY_MS - performance.now());
      const elsewhere = counting ? await within(timeLeft, counting).catch(() => 'try_again' as const) : 'try_again';
      if (typeof elsewhere === 'string') {
        void release(true);
        leases.clear();
        return await withoutNewUnits(sale, step, elsewhere, apply);
      }
      result = await apply(sale, { ...step, per_user: Math.max(0, Math.min(step.per_user, limit - elsewhere)) });
      if (this.#context.recorded && isUndoable(step) && result.code === 'ok' && result.claims.length > 0)
        result = await this.#undoIfOver(campaign, limit, sale, step, result);
    } catch (error) {
      for (const lease of leases.values()) lease.abandon();
      throw error;
    }
    const hasClaims = result.claims.length > 0;
    const wasHeld = await release(!hasClaims);
    if (!wasHeld && hasClaims && isUndoable(step)) throw new Error(`a lease of the campaign "${campaign}" was lost`);
    return result;
  }

  async #undoIfOver(
    campaign: string,
    limit: number,
    sale: string,
    step: UndoableStep,
    result: CommandResult,
  ): Promise<CommandResult> {
    const { call, settle } = this.#context;
    const { buyer } = result.claims[0] as Claim;
    const count = async () => {
      const recorded = await this.#recordedUnits(campaign, buyer);
      const units = [...recorded.values()].reduce((sum, units) => sum + units, 0);
      // The database still counts a hold that has run out, until the sale records that. The sale itself does not.
      if (units <= limit) return units;
      return unitsIn(await Promise.all([...recorded.keys()].map((name) => call(name, { op: 'find', buyer }))));
    };
    const units = await count().catch(() => 'try_again' as const);
    if (typeof units === 'number' && units <= limit) return result;
    for (const command of undoingSteps(step, result)) await settle(sale, command);
    return { code: typeof units === 'number' ? 'limit_reached' : units, status: result.status, claims: [] };
  }

  /** The buyer's units in each of the campaign's sales, as the database has them. */
  async #recordedUnits(campaign: string, buyer: string): Promise<Map<string, number>> {
    const { recorded, directory } = this.#context;
    const all = [...((await recorded?.unitsOf(buyer)) ?? [])];
    const unknown = all.find(([name]) => !directory.entryOf(name));
    if (unknown && directory.mayLackSales) throw new Error(`the catalogue has yet to show the sale ${unknown[0]}`);
    return new Map(all.filter(([name]) => directory.entryOf(name)?.definition.campaign === campaign));
  }

  /** The most units that any of the buyers who would gain some has in the campaign's other sales. */
  async #countAll(
    campaign: string,
    sale: string,
    step: TakingStep,
    leases: ReadonlyMap<string, BuyerLease>,
    apply: Apply,
  ): Promise<number | Obstacle> {
    const { directory, fileSales, call } = this.#context;
    const asksDatabase = this.#context.recorded !== undefined && !isUndoable(step);
    const countOne = async (buyer: string, { answer }: BuyerLease) => {
      const linked = directory.linked(answer);
      const recorded = asksDatabase ? [...(await this.#recordedUnits(campaign, buyer)).keys()] : [];
      if (!linked.isComplete && !asksDatabase) return 'try_again';
      const sales = [...new Set([...linked.names, ...recorded, ...(await fileSales(campaign))])];
      const others = sales.filter((name) => name !== sale && directory.entryOf(name)?.definition.campaign === campaign);
      return unitsIn(await Promise.all(others.map((other) => call(other, { op: 'find', buyer }))));
    };
    const gainers = [...leases].filter(([buyer]) => step.op !== 'move' || buyer === step.to);
    const [buyers, counts] = await Promise.all([
      buyersOf(sale, step, apply),
      Promise.all(gainers.map(([buyer, lease]) => countOne(buyer, lease))),
    ]);
    if (!Array.isArray(buyers)) return 'try_again';
    // A login has moved the claims since their buyer was looked up.
    if (buyers.some((buyer) => !leases.has(buyer))) return 'try_again';
    return counts.find((count) => typeof count === 'string') ?? Math.max(...(counts as number[]));
  }

  #logMissing(campaign: string, sale: string): void {
    if (this.#loggedAsMissing.has(campaign) || this.#loggedAsMissing.size >= MAX_LOGGED_CAMPAIGNS) return;
    this.#loggedAsMissing.add(campaign);
    const message = 'this gateway\'s file lacks the campaign, so its sales refuse new claims; add it under "campaigns"';
    this.#context.log.error({ campaign, sale }, message);
  }
}

/** Adds up the answers to a `find` by buyer. An archived sale answers `ended`, and no longer counts. */
function unitsIn(answers: readonly (CommandResult | undefined)[]): number | Obstacle {
  const results = answers.filter((result) => result !== undefined);
  if (results.length < answers.length || results.some(({ code }) => code === 'try_again')) return 'try_again';
  if (results.some(({ code }) => code !== 'ok' && code !== 'ended')) return 'sale_frozen';
  return results.reduce((sum, { units = 0 }) => sum + units, 0);
}

/** Finds the claims that a step names by their id or their order. */
function findingStep(step: TakingStep): Command | undefined {
  if (step.op === 'ordered') return { op: 'find', id: step.id };
  if (step.op === 'settle' || step.op === 'expect') return { op: 'find', id: step.id, order: step.order };
  return step.op === 'pay' && step.order !== undefined ? { op: 'find', order: step.order } : undefined;
}

/**
 * The buyers whose units the step can change. They are sorted, so that no two steps wait for each other's lease. If the
 * sale cannot tell yet, this is its result, and the step must wait too.
 */
async function buyersOf(sale: string, step: TakingStep, apply: Apply): Promise<string[] | CommandResult> {
  if (step.op === 'move') return [...new Set([step.buyer, step.to])].sort();
  const find = findingStep(step);
  const result = find && (await apply(sale, find));
  if (result && isPutOff(result)) return result;
  const found = result?.found ?? [];
  const buyers = new Set(found.filter(({ quantity }) => quantity > 0).map(({ buyer }) => buyer));
  return buyers.size === 0 && 'buyer' in step ? [step.buyer] : [...buyers].sort();
}

/** Most payments and logins need no new units, and so no lease. Returns their result, and undefined for any other step. */
async function withoutCount(sale: string, step: TakingStep, apply: Apply): Promise<CommandResult | undefined> {
  if (step.op === 'move') {
    const result = await apply(sale, { op: 'find', buyer: step.buyer });
    return result.found ? undefined : result;
  }
  if (step.op !== 'pay' && step.op !== 'cart') return undefined;
  const result = await apply(sale, { ...step, per_user: 0 });
  return mayWantUnits(result) ? undefined : result;
}

/** Runs a step that needs no more units than the buyer has in the sale, and refuses or puts off any other. */
async function withoutNewUnits(sale: string, step: TakingStep, why: Obstacle, apply: Apply): Promise<CommandResult> {
  if (isUndoable(step)) {
    const result = await apply(sale, { ...step, per_user: 0 });
    return mayWantUnits(result) ? { ...result, code: why } : result;
  }
  // Run without units, a late payment would be marked for a refund although it may be within the limit.
  const { found, status } = await apply(sale, findingStep(step) ?? { op: 'status' });
  const keepsUnits = (claim: Claim) =>
    isTaken(claim.state) && (claim.attempt !== undefined || (dueOf(claim) ?? Infinity) > status.now + CALL_TIMEOUT_MS);
  return found?.every(keepsUnits) ? apply(sale, { ...step, per_user: 0 }) : { code: 'try_again', status, claims: [] };
}
