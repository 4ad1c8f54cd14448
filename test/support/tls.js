import { execFileSync } from 'node:child_process';
import { join } from 'node:path';
import { scratchFolder } from './scratch.js';

/** The paths of a new self-signed certificate, which is its own authority. */
export function makeCertificate(t, names = 'DNS:localhost,IP:127.0.0.1') {
  const folder = scratchFolder(t);
  const files = { cert: join(folder, 'cert.pem'), key: join(folder, 'key.pem') };
  const request = ['req', '-x509', '-newkey', 'rsa:2048', '-nodes', '-days', '2', '-subj', '/CN=test'];
  execFileSync(
    'openssl',
    [...request, '-addext', `subjectAltName=${names}`, '-keyout', files.key, '-out', files.cert],
    {
      stdio: 'pipe',
    },
  );
  return files;
}
