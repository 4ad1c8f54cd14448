import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { program } from '../../scripts/programs.js';
import { send } from './http.js';
import { freePort, scratchFolder } from './scratch.js';
import { until } from './wait.js';

/** A real nginx before one upstream, whose directives are given. Returns its URL. */
export async function startNginx(t, upstream) {
  const [folder, port] = [scratchFolder(t), await freePort()];
  const temporary = ['client_body', 'proxy', 'fastcgi', 'uwsgi', 'scgi'].map((kind) => `${kind}_temp_path ${kind};`);
  const file = join(folder, 'nginx.conf');
  writeFileSync(
    file,
    `daemon off; master_process off; pid nginx.pid; events {}
    http {
      access_log off; ${temporary.join(' ')}
      upstream shop { ${upstream} }
      server { listen 127.0.0.1:${port}; location / { proxy_pass http://shop; } }
    }`,
  );
  const child = spawn(program('nginx'), ['-p', folder, '-e', 'stderr', '-c', file], { stdio: 'ignore' });
  const exited = once(child, 'exit');
  t.teardown(() => child.kill('SIGKILL') && exited);
  const url = `http://127.0.0.1:${port}`;
  await until(() => send(url, '/').catch(() => false));
  return url;
}
