import { execFileSync } from 'node:child_process';
import { join } from 'node:path';
import { scratchFolder } from './scratch.js';

/** The paths of a new self-signed certificate, which is its own authority. */
export function makeCertificate(t, names = 'DNS:localhost,IP:127.0.0.1', kind = 'rsa') {
  const folder = scratchFolder(t);
  const files = { cert: join(folder, 'cert.pem'), key: join(folder, 'key.pem') };
  const key = kind === 'ec' ? ['ec', '-pkeyopt', 'ec_paramgen_curve:P-256'] : ['rsa:2048'];
  const request = ['req', '-x509', '-newkey', ...key, '-nodes', '-days', '2', '-subj', '/CN=test'];
  execFileSync(
    'openssl',
    [...request, '-addext', `subjectAltName=${names}`, '-keyout', files.key, '-out', files.cert],
    {
      stdio: 'pipe',
    },
  );
  return files;
}
