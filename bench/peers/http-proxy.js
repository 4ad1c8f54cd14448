import { Agent } from 'node:http';
import httpProxy from 'http-proxy';

const [port, target] = process.argv.slice(2);
const proxy = httpProxy.createProxyServer({ target, xfwd: true, agent: new Agent({ keepAlive: true }) });
proxy.on('error', (_error, _request, response) => response.destroy()).listen(Number(port), '127.0.0.1');
