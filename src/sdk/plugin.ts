import type { StandardSchemaV1 } from '@standard-schema/spec';
import type { DeprecatedHost, DeprecatedStep } from './deprecated.js';
import type { HostApi } from './host.js';
import type { PageTexts } from './pages/texts.js';
import type { StepApi } from './step.js';

export type StandardSchema<Options> = StandardSchemaV1<unknown, Options>;

export interface Step extends StepApi, DeprecatedStep {}

export interface Host extends HostApi, DeprecatedHost {}

export interface Plugin<Options = unknown> {
  api: 1;
  /** The key in a chain, and the `plugin` label in metrics. */
  name: string;
  /** Validates the options of a chain entry. */
  schema: StandardSchema<Options>;
  /** The texts of its pages, from `defineTexts`, which `pages.texts` may then replace. */
  texts?: PageTexts;
  /** Runs for each chain entry, on each worker, and in `sluice check`. It must change nothing: see `Step.activate`. */
  create(options: Options, host: Host): Step;
}

export const definePlugin = <Options>(plugin: Omit<Plugin<Options>, 'api'>): Plugin<Options> => ({ api: 1, ...plugin });

/** Thrown from `create`, it is reported as a mistake in the file, at the option that `path` names. */
export class OptionError extends Error {
  readonly path: readonly (string | number)[];

  constructor(message: string, ...path: (string | number)[]) {
    super(message);
    this.path = path;
  }
}
