// What hooks.js gives the ledger in place of src/ledger/record/database/sql/database.ts.
import { Pipe } from '../machine/network.js';
import { scheduler } from '../machine/scheduler.js';
import { databaseOn } from './client.js';

export async function openDatabase() {
  const { process } = scheduler;
  const [server, link] = [process.host.resolve('database'), process.host.links.database];
  return databaseOn(server, (onReset) => {
    const requests = new Pipe(link, server.process, () => process.after(0, onReset));
    const replies = new Pipe(link, process, onReset);
    return {
      toServer: (action) => requests.send('request', action),
      toClient: (action) => replies.send('reply', action),
    };
  });
}

export const openDatabaseOnDemand = openDatabase;
