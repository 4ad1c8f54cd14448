import { sluice } from '../test/support/gateway.js';
import { claimsIn, settle } from '../test/support/sale.js';
import { inParallel, until } from '../test/support/wait.js';

export const PATIENCE = 120_000;

/** How long a sale says that it cannot recover before the operator acts. A gateway that has just returned may mend it. */
const REACTION_TIME = 5000;

/** Follows docs/runbook.md, knowing only what Sluice says and what the shop's record shows. */
export function createOperator({ fleet, shop, crowd, mode, build }) {
  const counts = { manual: 0, completes: 0, doubts: 0, refunds: 0 };
  /** Journals that the operator passes without being asked. */
  const journals = [];

  async function recover() {
    const run = async (stateDirs, ...flags) => {
      const args = stateDirs.flatMap((stateDir) => ['--journal', stateDir]);
      return fleet.command(await fleet.pick(), 'recover', '--json', ...args, ...flags);
    };
    let { code, stdout } = await run(journals);
    if (code !== 0 && stdout) {
      const isUnwatched = JSON.parse(stdout).watched === false;
      ({ code } = await run(fleet.stateDirs(), ...(isUnwatched ? ['--complete'] : [])));
      if (code === 0 && isUnwatched) counts.completes++;
    }
    if (code === 0) counts.manual++;
  }

  /** Nobody has ordered from the other sales, but while one is frozen, a payment could be for it. */
  async function recoverOthers() {
    const args = fleet.stateDirs().flatMap((stateDir) => ['--journal', stateDir]);
    const { file } = await fleet.pick();
    await sluice(['sale', 'recover', '--all', '--complete', ...args, '-c', file], { cli: build.cli });
    counts.manual++;
  }

  /** When each sale began to say that it cannot recover by itself. */
  const blockedSince = new Map();

  function needsCommand({ name, frozen, recovery }) {
    if (!build.recoversItself) return frozen;
    if (!recovery) blockedSince.delete(name);
    else if (!blockedSince.has(name)) blockedSince.set(name, performance.now());
    // An operator who has a dead gateway's journal in hand knows that waiting will not help.
    return performance.now() - blockedSince.get(name) >= (journals.length > 0 ? 0 : REACTION_TIME);
  }

  async function otherFrozenSales() {
    const { status, json } = await (await fleet.pick()).admin('/v1/sales');
    return status === 200 ? json.filter(({ name, frozen }) => frozen && name !== 'phone') : [];
  }

  /** The sale as it stands, once every gateway can see it and no other sale is frozen. */
  const whenOpen = () =>
    until(async () => {
      const views = await Promise.all(fleet.serving().map(({ admin }) => admin('/v1/sales/phone')));
      const sale = (views.find(({ json }) => json.frozen) ?? views[0]).json;
      if (needsCommand(sale)) await recover();
      if (views.some(({ json }) => json.frozen !== false)) return false;
      const others = await otherFrozenSales();
      if (others.filter(needsCommand).length > 0) await recoverOthers();
      return others.length === 0 && sale;
    }, PATIENCE);

  /** Returns how many claims it found to settle. */
  async function settleClaims() {
    const gateway = await fleet.pick();
    const doubts = (await claimsIn(gateway, 'in_doubt')) ?? [];
    for (const { id } of doubts.filter(({ id }) => !shop.isWorkingOn(id))) {
      if ((await settle(gateway, id, shop.hasSold(id) ? 'confirm' : 'release')).status === 200) counts.doubts++;
    }
    const refunds = (await claimsIn(gateway, 'refund_due')) ?? [];
    for (const { id } of refunds) {
      // Where Sluice lets each sale through, a refund would only hide from the judge that it let too many.
      if (mode.paysOutside) shop.refund(id);
      if ((await settle(gateway, id, 'release', { refund: true })).status === 200) counts.refunds++;
    }
    return doubts.length + refunds.length;
  }

  /** Settles what is open and sells what is left, until the ledger says that all is sold. */
  const sellOut = () =>
    until(async () => {
      const wasIdle = shop.isIdle();
      const { available, held, in_doubt } = await whenOpen();
      const unsettled = await settleClaims();
      await inParallel(available, 32, crowd.latecomer);
      return wasIdle && available + held + in_doubt + unsettled === 0;
    }, PATIENCE);

  return { counts, journals, whenOpen, sellOut };
}
