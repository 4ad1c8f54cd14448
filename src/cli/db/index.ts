import { Command } from 'commander';
import { migrate } from './migrate.js';

export const db = new Command('db').description('look after the database that keeps the record').addCommand(migrate);
