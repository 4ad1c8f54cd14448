import { readFileSync } from 'node:fs';
import { createServer } from 'node:http';
import { createServer as createTlsServer } from 'node:https';
import t from 'tap';
import { callAdminPort } from '../../dist/src/cli/admin-port.js';
import { listen } from '../support/shop.js';
import { makeCertificate } from '../support/tls.js';

t.test('a command that disagrees with the admin port about TLS says what to change', async (t) => {
  process.env.SLUICE_ADMIN_TOKEN = 'a-token';
  const { cert, key } = makeCertificate(t);
  const [plain, secure] = [createServer(), createTlsServer({ cert: readFileSync(cert), key: readFileSync(key) })];
  await Promise.all([listen(t, plain), listen(t, secure)]);
  const call = (scheme, server) =>
    callAdminPort(
      { config: 'absent.yaml', admin: new URL(`${scheme}://127.0.0.1:${server.address().port}`) },
      { what: 'a look', method: 'GET', path: '/v1/whoami' },
    );

  await t.rejects(call('http', secure), /if it has admin.tls, use https:/);
  await t.rejects(call('https', plain), /does not speak TLS; use http:/);
  await t.rejects(call('https', secure), /is not trusted \(self.signed certificate.*NODE_EXTRA_CA_CERTS/);
});
