import { Option } from 'commander';

export interface ConfigOption {
  config: string;
}

export const configOption = (): Option => new Option('-c, --config <file>', 'the config file').default('gateway.yaml');
