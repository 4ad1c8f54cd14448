import { type Inbound, type Reply, reply, STOCK_REFUSALS } from 'sluice-gateway/sdk';
import type { Room } from '../room.js';
import type { Ballot } from './ballot.js';

export const documentPath = ({ path }: Room): string => `${path}/ballot`;

/** Serves the ballot's public document. It lists every entry after the draw, so it is built once and a CDN may keep it. */
export function documentServer(room: Room, ballot: Ballot): (request: Inbound) => Reply | undefined {
  const path = documentPath(room);
  let built: { of: string; reply: Reply } | undefined;
  return (request) => {
    if (request.path !== path) return undefined;
    const { mark, entries } = room.view;
    const of = mark?.seed ? `${mark.seed} ${entries.size}` : '';
    if (built?.of === of) return built.reply;
    if (of && room.sync.isBehind) return STOCK_REFUSALS.store_unavailable;
    // Entries are missing while a lost Redis is being restored.
    const isFinal = of && entries.size >= room.view.total('drawn');
    const headers = { 'Cache-Control': isFinal ? 'public, max-age=60' : 'no-store' };
    built = { of, reply: reply({ json: ballot.document(), headers }) };
    return built.reply;
  };
}
