import { Gateway } from './gateway.js';
import { Host } from './machine/host.js';
import { oneOf } from './machine/random.js';
import { scheduler } from './machine/scheduler.js';

const SUPERVISE_MS = 250;

/** The gateways, each started again on its host when it has ended. */
export class Fleet {
  /** All that there have been. */
  hosts = [];
  /** The latest run on each host that is still in use. */
  gateways = [];
  /** Starts a gateway on a new host. */
  add;
  /** While it lives, it gets every request. */
  favourite;
  /** By host, how many faults keep its gateway from starting. */
  #heldDown = new Map();

  constructor(plan, resolve, events) {
    const start = (host) => new Gateway(plan, host, events);
    this.add = () => {
      this.hosts.push(new Host(`gateway-${this.hosts.length + 1}`, resolve));
      this.gateways.push(start(this.hosts.at(-1)));
    };
    while (this.hosts.length < plan.gateways) this.add();
    setInterval(() => {
      const staysAsItIs = ({ process, host }) => process.isAlive || this.#heldDown.get(host) > 0;
      this.gateways = this.gateways.map((gateway) => (staysAsItIs(gateway) ? gateway : start(gateway.host)));
    }, SUPERVISE_MS);
  }

  /** Those to which a load balancer would send requests. */
  get serving() {
    const gateways = this.favourite?.process.isAlive ? [this.favourite] : this.gateways;
    return gateways.filter(({ ledger, process }) => ledger && !process.isPaused);
  }

  gatewayOn(host) {
    return this.gateways.find((gateway) => gateway.host === host);
  }

  /** For a gateway that has ended, and is never to start again. */
  retire(gateway) {
    this.gateways = this.gateways.filter((one) => one !== gateway);
  }

  /** The returned function lets the host's gateway start again. */
  holdDown(host) {
    const add = (count) => this.#heldDown.set(host, (this.#heldDown.get(host) ?? 0) + count);
    add(1);
    return () => add(-1);
  }

  /** Sends a request to some gateway, and resolves to its answer, or to undefined if none comes in time. */
  ask(request, patience = 3000) {
    const gateway = oneOf(this.serving);
    const caller = scheduler.process;
    return new Promise((resolve) => {
      setTimeout(resolve, gateway ? patience : 100);
      gateway?.handle(async (ledger) => {
        const answer = await request(ledger, gateway);
        caller.after(1, () => resolve(answer));
      });
    });
  }
}
