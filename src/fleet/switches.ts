import { unknown } from '../config/problems.js';
import type { AdminCall } from '../sdk/admin.js';
import {
  AdminProblem,
  type AdminRoute,
  type Board,
  type Fleet,
  type Log,
  OptionError,
  readInput,
  z,
} from '../sdk/index.js';

const setting = z.strictObject({ on: z.boolean('expected true or false') });

const state = z.object({ name: z.string(), on: z.boolean(), source: z.enum(['file', 'admin']), file: z.boolean() });

/** The entries of `switches:`. What the admin API sets wins over the file, until that override is deleted. */
export class Switches {
  readonly #file: ReadonlyMap<string, boolean>;
  readonly #overrides: Board<boolean> | undefined;
  readonly #log: Log;

  constructor(file: ReadonlyMap<string, boolean>, fleet: Fleet, log: Log) {
    this.#file = file;
    this.#overrides = file.size > 0 ? fleet.board('switches') : undefined;
    this.#log = log;
  }

  named(name: string): { readonly on: boolean } {
    const inFile = this.#file.get(name);
    if (inFile === undefined) throw new OptionError(this.#unknown(name));
    const overrides = this.#overrides;
    return {
      get on() {
        return overrides?.get(name) ?? inFile;
      },
    };
  }

  get adminRoutes(): AdminRoute[] {
    const path = '/v1/switches/:name';
    const answer = state.extend({ shared: z.boolean() });
    return [
      {
        method: 'GET',
        path: '/v1/switches',
        summary: 'The switches',
        answer: z.array(state),
        handle: () => this.#all(),
      },
      { method: 'GET', path, summary: 'One switch', answer: state, handle: ({ name = '' }) => this.#describe(name) },
      {
        ...{ method: 'PUT', path, summary: 'Set a switch on every gateway', body: setting, answer },
        handle: ({ name = '' }, input, call) => this.#set(name, readInput(setting, input).on, call),
      },
      {
        ...{ method: 'DELETE', path, summary: 'Let the file decide a switch again', answer },
        handle: ({ name = '' }, _input, call) => this.#set(name, undefined, call),
      },
    ];
  }

  /** Someone who has edited the file must learn why that changed nothing. */
  warnOfOverrides(): void {
    for (const { name, on, file } of this.#all()) {
      if (on !== file) this.#log.warn({ switch: name, on }, 'the admin API overrides the file for this switch');
    }
  }

  async #set(name: string, on: boolean | undefined, call: AdminCall) {
    const before = this.#describe(name);
    const shared = (await this.#overrides?.set(name, on)) === 'shared';
    const after = this.#describe(name);
    const audited = ({ on, source }: typeof after) => ({ on, source });
    call.changed({ target: `switch ${name}`, before: audited(before), after: audited(after) });
    this.#log.info({ switch: name, ...audited(after) }, 'switch set');
    return { ...after, shared };
  }

  #all() {
    return [...this.#file.keys()].map((name) => this.#describe(name));
  }

  #describe(name: string) {
    const file = this.#file.get(name);
    if (file === undefined) throw new AdminProblem(404, 'not_found', this.#unknown(name));
    const override = this.#overrides?.get(name);
    return { name, on: override ?? file, source: override === undefined ? 'file' : 'admin', file };
  }

  #unknown(name: string): string {
    return unknown('switch', name, [...this.#file.keys()]);
  }
}
