import { join } from 'node:path';
import type { Host, Sale } from 'sluice-gateway/sdk';
import { BallotAnnouncer } from './ballot/announcer.js';
import { withLocalCopy } from './ballot/local-copy.js';
import { tagOf } from './joiner.js';
import type { Room } from './room.js';
import { EmbeddedRoomStore } from './store/embedded/store.js';
import type { RoomStore } from './store/model.js';
import { redisStore } from './store/redis.js';
import type { RoomSyncOwner } from './sync/room-sync.js';

function storeOpener({ sale, line, ballot, view }: Room, host: Host): () => RoomStore | Promise<RoomStore> {
  const redis = host.fleet.redis();
  const file = (ending: string) => join(host.state.dir, 'rooms', sale.name, line + ending);
  if (!redis) return () => EmbeddedRoomStore.open(file('.jsonl'), sale);
  const store = () => redisStore(redis, sale.name, line);
  return ballot ? () => withLocalCopy(store(), file('.copy.jsonl'), view, host) : store;
}

function callReporter({ name }: Sale, host: Host): (error?: unknown) => void {
  const calls = host.metrics.counter('sluice_room_store_calls_total', "Calls to the room's store.", { sale: name });
  let failing = false;
  return (error) => {
    calls.add(1);
    if (failing === (error !== undefined)) return;
    failing = !failing;
    if (failing) host.log.error({ sale: name, cause: String(error) }, "the waiting room's store is unavailable");
    else host.log.info({ sale: name }, "the waiting room's store is back");
  };
}

/** Connects a room to its store and to the gateway's bans, for as long as its config is live. */
export function lifecycleOf(room: Room, host: Host) {
  const { sale, sync, view, ballot } = room;
  const { lead, node } = host.fleet;
  const announcer = ballot && lead ? new BallotAnnouncer(sale, ballot, view, host) : undefined;
  const onCall = callReporter(sale, host);
  let wasDue = false;
  const owner: RoomSyncOwner = {
    restores: lead,
    open: storeOpener(room, host),
    rules: () => ({
      ...room.rules(),
      ballot: ballot && {
        entries: view.entries.size,
        draw: lead && !sync.isBehind ? ballot.draw() : undefined,
        announcer: announcer && node,
        announced: announcer?.announced ?? 0,
      },
    }),
    onResult(result) {
      onCall();
      announcer?.take(result);
      const isNewlyDue = !wasDue && ballot?.isDue === true;
      wasDue ||= isNewlyDue;
      return isNewlyDue;
    },
    onError: onCall,
  };

  let unwatch: (() => void) | undefined;
  return {
    async prepare() {
      await room.lanes.prepare();
      await sync.prepare(owner);
    },
    activate() {
      if (lead) unwatch = host.gateway.bans.watch((id) => sync.ban(tagOf(id)));
      return sync.attach(owner);
    },
    close() {
      unwatch?.();
      return sync.detach(owner);
    },
  };
}
