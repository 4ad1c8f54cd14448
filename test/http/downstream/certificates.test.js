import { once } from 'node:events';
import { copyFileSync } from 'node:fs';
import { connect } from 'node:tls';
import t from 'tap';
import { startGateway } from '../../support/gateway.js';
import { makeCertificate } from '../../support/tls.js';
import { until } from '../../support/wait.js';

/** The names in the certificate that a client gets. */
async function namesFor({ url }, servername) {
  const socket = connect({ host: '127.0.0.1', port: new URL(url).port, servername, rejectUnauthorized: false });
  await once(socket, 'secureConnect');
  const { subjectaltname } = socket.getPeerCertificate();
  socket.destroy();
  return subjectaltname.replaceAll('DNS:', '');
}

const certificateOf = (t, name) => makeCertificate(t, `DNS:${name}`, 'ec');

t.test('the server name chooses the certificate, and a renewed one is applied on every worker', async (t) => {
  const tls = ['first.example', '*.shop.example', 'pay.shop.example'].map((name) => certificateOf(t, name));
  const gateway = await startGateway(t, { tls, workers: 2 });
  t.equal(await namesFor(gateway, 'WWW.shop.example'), '*.shop.example');
  t.equal(await namesFor(gateway, 'pay.shop.example'), 'pay.shop.example', 'an exact name beats a wildcard');
  for (const unknown of [undefined, 'a.b.shop.example', '.shop.example', 'other'])
    t.equal(await namesFor(gateway, unknown), 'first.example');

  const renewed = certificateOf(t, 'new.example');
  for (const file of ['cert', 'key']) copyFileSync(renewed[file], tls[2][file]);
  await until(() => gateway.logs.some(({ changes }) => changes?.includes('tls: another certificate')));
  const served = await Promise.all(Array.from({ length: 8 }, () => namesFor(gateway, 'new.example')));
  t.same([...new Set(served)], ['new.example']);
});

t.test('a wrong key, a missing file and different kinds of key are refused', async (t) => {
  const [one, other] = [certificateOf(t, 'a.example'), certificateOf(t, 'b.example')];
  await t.rejects(startGateway(t, { tls: [one, { ...other, key: one.key }] }), /a certificate and its key/);
  await t.rejects(startGateway(t, { tls: [one, { ...other, cert: 'missing.pem' }] }), /a certificate and its key/);
  await t.rejects(startGateway(t, { tls: [one, makeCertificate(t)] }), /one kind of key/);
  await t.rejects(startGateway(t, { tls: [] }), /at least one/);
});
