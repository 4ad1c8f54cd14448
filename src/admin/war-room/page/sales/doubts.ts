import { call, NO_ANSWER, Refused, whyNot } from '../api.js';
import type { ClaimFigures, DoubtFigures } from '../figures.js';
import { count, plural, sum } from '../format.js';
import { button } from '../parts.js';
import { type Action, type Notice, update } from '../state.js';
import type { ClaimRow } from './answers.js';

const SETTLED_AT_ONCE = 4;

export type Settlement = 'confirm' | 'release';

export const DOUBT_WORDINGS = {
  order: {
    question: 'Did the shop take the order?',
    confirm: (which: string) => `Do this if the shop has an order for ${which}.`,
    release: (which: string) => `If the shop has an order for ${which}, this oversells.`,
  },
  payment: {
    question: 'Did the payment go through?',
    confirm: (which: string) =>
      `Do this if the payment for ${which} went through. An order that still waits for its payment is not enough.`,
    release: (which: string) => `If the payment for ${which} went through, this oversells.`,
  },
};

export const DOUBT_KINDS = Object.keys(DOUBT_WORDINGS) as DoubtFigures['about'][];

const pathOf = (id: string, how: Settlement) => `v1/claims/${encodeURIComponent(id)}/${how}`;

export function doubtButtons({ id, version, about }: DoubtFigures): unknown {
  const settle = (label: string, how: Settlement, title: string) =>
    button(label, id, {
      ...{ method: 'POST', path: pathOf(id, how), body: { if_version: version }, done: `${label}: ${id}.` },
      ask: { title, detail: DOUBT_WORDINGS[about][how](id), yes: label, isRisky: how === 'release' },
    });
  return [settle('Confirm', 'confirm', 'Count it as sold?'), settle('Release', 'release', 'Put it back on sale?')];
}

export const refundButton = ({ id, version }: ClaimFigures): unknown =>
  button('Refunded', id, {
    ...{ method: 'POST', path: pathOf(id, 'release'), body: { refund: true, if_version: version } },
    done: `Noted the refund of ${id}.`,
    ask: {
      title: 'Has the buyer been refunded?',
      detail: `Refund ${id} in the shop first. Sluice only notes it, and moves no money.`,
      yes: 'Refunded',
    },
  });

/** Claims in doubt that have been chosen from one page. */
export interface DoubtSelection {
  claims: ClaimRow[];
  /** Called for each claim, with the reason if it was not settled. */
  onResult(id: string, failure?: string): void;
}

export function settleAll(how: Settlement, selection: DoubtSelection): Action {
  const { claims } = selection;
  const units = plural(sum(claims.map(({ quantity }) => quantity)), 'unit');
  const details = DOUBT_KINDS.flatMap((kind) => {
    const { length } = claims.filter(({ about }) => about === kind);
    const which = length === 1 ? 'it' : `${how === 'confirm' ? 'each' : 'any'} of them`;
    return length > 0 ? `${plural(length, kind)} in doubt: ${DOUBT_WORDINGS[kind][how](which)}` : [];
  });
  const [title, verb] =
    how === 'confirm' ? [`Count ${units} as sold?`, 'Confirm'] : [`Put ${units} back on sale?`, 'Release'];
  const yes = `${verb} ${plural(claims.length, 'claim')}`;
  const ask = { title, detail: details.join('\n'), yes, isRisky: how === 'release' };
  return { name: `${how} ${claims.map(({ id }) => id)}`, ask, run: () => settleEach(how, selection) };
}

async function settleEach(how: Settlement, { claims, onResult }: DoubtSelection): Promise<Notice> {
  const inTurn = claims.values();
  const failures: string[] = [];
  let [settled, skipped] = [0, 0];
  let isCutOff = false;

  async function settleInTurn(): Promise<void> {
    for (const { id, version } of inTurn) {
      try {
        await call('POST', pathOf(id, how), { if_version: version });
        settled++;
        onResult(id);
      } catch (error) {
        const reason = error instanceof Refused ? error.problem.reason : 'store_unavailable';
        // The others would each wait for the same timeout.
        isCutOff ||= reason === 'store_unavailable';
        // Since the page was read, the shop or a colleague may have settled it, or its buyer may have begun to pay.
        if (reason === 'changed') skipped++;
        else failures.push(whyNot(error, NO_ANSWER));
        onResult(id, whyNot(error, NO_ANSWER));
      }
      update({ progress: `Settled ${count(settled)} of ${plural(claims.length, 'claim')}…` });
      if (isCutOff) return;
    }
  }
  await Promise.all(Array.from({ length: SETTLED_AT_ONCE }, settleInTurn));

  const untried = claims.length - settled - skipped - failures.length;
  const sentences = [
    `${how === 'confirm' ? 'Confirmed' : 'Released'} ${count(settled)} of ${plural(claims.length, 'claim')}.`,
    skipped > 0 && `Left alone, since they had changed meanwhile: ${count(skipped)}.`,
    failures.length > 0 && `Failed: ${count(failures.length)}. ${[...new Set(failures)].join(' ')}`,
    untried > 0 && `Not tried: ${count(untried)}.`,
  ];
  return { text: sentences.filter(Boolean).join(' '), failed: settled < claims.length };
}
