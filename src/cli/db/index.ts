import { Command } from 'commander';
import { importJournals } from './import.js';
import { migrate } from './migrate.js';

export const db = new Command('db')
  .description('look after the database that keeps the record')
  .addCommand(migrate)
  .addCommand(importJournals);
