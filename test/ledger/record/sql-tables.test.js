import t from 'tap';
import { connectDatabase, DIALECTS, startDatabase } from '../../support/database.js';
import { testSaleTables } from '../../support/tables-contract.js';

for (const dialect of DIALECTS) {
  t.test(dialect, async (t) => {
    const { url } = await startDatabase(t, dialect);
    let tests = 0;
    testSaleTables(t, async (t) => (await connectDatabase(t, url, { prefix: `test${++tests}_` })).sales);
  });
}
