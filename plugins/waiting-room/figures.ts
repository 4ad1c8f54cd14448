import type { Host } from 'sluice-gateway/sdk';
import type { Room } from './room.js';

/** A room as operators see it. Every gateway has the figures of the whole room. */
export function statsOf({ sale, sync, view, terms, allowed, over }: Room) {
  const countsOf = (count: (name: 'joined' | 'drawn' | 'served' | 'admitted') => number) => ({
    ...{ waiting: over ? 0 : count('joined') - count('served'), admitted: count('admitted') },
    ...{ joined: count('joined'), drawn: count('drawn'), serving: count('served') },
  });
  const lanes = view.mark?.lanes.map((lane) => ({ name: lane.name, ...countsOf((name) => lane[name]) })) ?? [];
  return {
    ...{ sale: sale.name, sale_state: sale.state, ...countsOf((name) => view.total(name)), rate: terms.rate },
    ...{ inside: sync.inside, allowed, evicted: view.evictions, store_up: sync.reachable },
    ...(lanes.length > 1 && { lanes }),
  };
}

const GAUGES = {
  waiting: 'Places that the line has yet to reach.',
  admitted: 'Passes given since the room opened.',
  inside: 'Passes that are running and have not got a unit.',
  evicted: 'Places that have been taken away.',
  rate: 'The most people let in each second.',
  store_up: "Whether the room's store answers.",
} as const;

/** Gauges are summed over workers, so only the lead has them. */
export function addGauges(host: Host, room: Room): void {
  if (!host.fleet.lead) return;
  for (const [name, help] of Object.entries(GAUGES)) {
    const read = () => Number(statsOf(room)[name as keyof typeof GAUGES]);
    host.metrics.gauge(`sluice_room_${name}`, help, { sale: room.sale.name }, read);
  }
}
