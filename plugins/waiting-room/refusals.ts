import {
  type PageAudience,
  type PageText,
  REFUSAL_TEXTS,
  type Reason,
  Refusal,
  type RefusalOptions,
  type Reply,
  STOCK_REFUSALS,
  type Wording,
} from 'sluice-gateway/sdk';
import type { AfterAdmission, FirstState, WaitingPage, WaitingState } from './page.js';
import type { NoPlaceReason } from './position.js';
import { TEXTS } from './texts.js';

/** `{room}` in a reply stands for the room's path, which has no character that JSON, HTML or a header would escape. */
const withRoom = (wording: Wording, room: string): Wording =>
  JSON.parse(JSON.stringify(wording).replaceAll('{room}', room));

/** A refusal that names the room, in its JSON and wherever `replies:` has `{room}`. */
class RoomRefusal extends Refusal {
  readonly #room: string;

  constructor(reason: Reason, options: RefusalOptions, room: string) {
    super(reason, { ...options, members: { room, ...options.members } });
    this.#room = room;
  }

  override worded(wording: Wording | undefined, form: 'json' | 'page', audience?: PageAudience): Reply {
    return super.worded(wording && withRoom(wording, this.#room), form, audience);
  }
}

/** All of a room's refusals. None depends on the buyer, so each is built once. */
export class Refusals {
  readonly noPlace: Record<NoPlaceReason | 'pass_used', Refusal>;
  /** Makes a refusal that a browser sees as the waiting page. */
  readonly #withPage: (reason: Reason, options: RefusalOptions, state?: FirstState) => Refusal;
  /** By Retry-After, of which there are no more than 61. */
  readonly #waiting: Record<WaitingState, Refusal[]> = { joining: [], pass_expired: [] };

  constructor(path: string, waitingPage: WaitingPage, then: AfterAdmission) {
    const withPage = (reason: Reason, options: RefusalOptions, state: FirstState = 'joining') =>
      new RoomRefusal(reason, { ...options, page: ({ page }) => waitingPage.content(page, then, state) }, path);
    const explained = (reason: Reason, options: RefusalOptions, title: PageText, advice: PageText) =>
      new RoomRefusal(reason, { ...options, page: { title, advice } }, path);
    const uninvited = (invitation: string, detail: string, advice: PageText) =>
      explained('blocked', { detail, members: { invitation } }, TEXTS['not_invited.title'], advice);
    const evicted = { detail: 'Your place in the line has been taken away.', members: { evicted: true } };
    const passUsed = { detail: 'Your pass has been used. Units that come back go to those who are waiting.' };
    this.#withPage = withPage;
    this.noPlace = {
      no_user: STOCK_REFUSALS.no_user,
      sold_out: withPage('sold_out', {}, 'sold_out'),
      ended: withPage('ended', {}, 'ended'),
      address_full: withPage(
        'limit_reached',
        { detail: 'Too many places have been taken from your network.' },
        'limit_reached',
      ),
      room_full: withPage('overloaded', { retryAfter: 30, detail: 'The line is full.' }),
      upstream_failed: withPage('upstream_failed', { retryAfter: 2, detail: 'Your account could not be checked.' }),
      overloaded: withPage('overloaded', { retryAfter: 2 }),
      store_unavailable: withPage('store_unavailable', { retryAfter: 2 }),
      evicted: explained('blocked', evicted, TEXTS['evicted.title'], REFUSAL_TEXTS['blocked.advice']),
      not_invited: uninvited('needed', 'This sale is by invitation.', TEXTS['not_invited.advice']),
      invitation_invalid: uninvited('invalid', 'The invitation is not valid.', TEXTS['invitation.invalid']),
      invitation_expired: uninvited('expired', 'The invitation has expired.', TEXTS['invitation.expired']),
      invitation_used: uninvited('used', 'The invitation has already been used.', TEXTS['invitation.used']),
      pass_used: explained('limit_reached', passUsed, TEXTS['pass_used.title'], TEXTS['pass_used.advice']),
    };
  }

  waiting(seconds: number, state: WaitingState = 'joining'): Refusal {
    const retryAfter = Math.ceil(seconds);
    const built = this.#waiting[state];
    built[retryAfter] ??= this.#withPage('waiting', { retryAfter }, state);
    return built[retryAfter];
  }
}
