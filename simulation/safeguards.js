// What keeps Sluice's promises. To show that the simulation can fail, it leaves these out, one at a time.
// An edit is a file under dist/src/ledger/, a pattern in it, and what takes its place when the file is loaded.
// `focus` is the kinds of fault that the safeguard is there for. Rounds then draw only from those.

const inSetup =
  (setup) =>
  (focus, ...edits) => ({ setup, focus, edits });
const [withDatabase, withJournals] = [inSetup('database'), inSetup('journals')];

const PRELUDE = 'stores/redis/lua/prelude';
const RECORDED_STEPS = 'stores/redis/recorded-steps.js';

export const SAFEGUARDS = {
  'stock-check': withJournals(['late-messages'], [`${PRELUDE}/rules.lua`, /not is_available\(quantity\)/, 'false']),
  'limit-check': withJournals(
    ['late-messages'],
    [`${PRELUDE}/rules.lua`, /buyer\.units \+ quantity > input\.per_user/, 'false'],
  ),
  doubt: withJournals(['crash'], [`${PRELUDE}/time.lua`, /claim\.attempt or claim\.callbacks/, 'false']),
  'send-deadline': withJournals(['pause'], ['client/sale-client.js', /lifetime - ARRIVAL_MARGIN_MS/, 'Infinity']),
  'owed-settlements': withJournals(
    ['redis-restart', 'crash'],
    ['client/sale-sync.js', /await this\.#owed\.add\(/, 'this.#owed.addInMemory('],
  ),
  'journal-sync': withJournals(
    ['power-cut', 'flush'],
    ['recovery/rollback-detector.js', /this\.#journal\.sync\(\), /, ''],
  ),
  'rollback-detection': withJournals(
    ['stale-replica', 'flush'],
    [`${PRELUDE}/steps.lua`, /not has_event\(mark\)/, 'false'],
  ),
  'replica-wait': withJournals(['two-masters'], ['stores/redis/replication.js', /reached < this\.#replicas/, 'false']),
  'all-journals': withJournals(
    ['flush', 'crash', 'pause'],
    ['recovery/evidence.js', / && this\.missing\.length === 0/, ''],
  ),
  'watched-loss': withJournals(
    ['unseen-gateway', 'restock'],
    ['recovery/evidence.js', /return this\.knowsAllGateways && /, 'return '],
  ),
  'joining-wait': withJournals(
    ['unseen-gateway', 'restock', 'clock-skew'],
    ['recovery/roster.js', /this\.#isKnown \? undefined : this\.#waits\.join\(\)/, 'undefined'],
  ),
  'hand-over': withJournals(['new-gateway', 'flush'], ['recovery/heir.js', /evidence\.partsBeyond\(own\)/, '[]']),

  'commit-wait': withDatabase(
    ['stale-replica'],
    [RECORDED_STEPS, /\(await record\.commit\(sale, reply\.status\)\)/, '(record.follow(sale, reply.status), true)'],
  ),
  'head-check': withDatabase(
    ['two-masters'],
    ['record/database/changes.js', /previous && sameMark\(previous, head\) \? /, 'previous ? '],
  ),
  'recovery-mark': withDatabase(
    ['two-masters', 'database-late'],
    ['record/database/changes.js', /row\.recovery !== undefined \|\| changes\.length/, 'changes.length'],
    ['record/database/rewrite.js', /row\.recovery !== this\.#id/, 'false'],
    // The recovery's own change takes the next `seq`, and that alone would refuse most of the same commits.
    ['record/database/rewrite.js', /changes: \[\{ \.\.\.row\.head.*/, ''],
  ),
  'answer-check': withDatabase(['two-masters', 'clock-skew'], [RECORDED_STEPS, /!first\.has_events && /, 'false && ']),
  'campaign-count': withDatabase(['late-messages'], ['lookup/campaigns.js', /limit - elsewhere/, 'limit']),
};

/** The text of a built file, without the safeguard `name` if that is in it. */
export function patch(name, path, text) {
  const edits = SAFEGUARDS[name]?.edits.filter(([file]) => path.endsWith(`/ledger/${file}`)) ?? [];
  return edits.reduce((edited, [file, pattern, replacement]) => {
    if (!pattern.test(edited)) throw new Error(`${file} no longer has the safeguard ${name}: ${pattern}`);
    return edited.replace(pattern, replacement);
  }, text);
}
