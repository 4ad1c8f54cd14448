import { type LoopbackServer, serveOnLoopback } from './loopback-server.js';

function answerOf(status: string, type: string, body: string): Buffer {
  const lines = [`HTTP/1.1 ${status}`, 'Server: stub', `Date: ${new Date().toUTCString()}`, `Content-Type: ${type}`];
  return Buffer.from([...lines, `Content-Length: ${body.length}`, 'Connection: keep-alive', '', body].join('\r\n'));
}

/** A shop that takes every order, and has one page at every address. */
export function startStubShop(): Promise<LoopbackServer> {
  const page = answerOf('200 OK', 'text/html', '<p>A page.</p>');
  const order = answerOf('201 Created', 'application/json', '{"id":1}');
  return serveOnLoopback((socket) => (text) => {
    // Anything else is a body that has come apart from its head.
    if (text.startsWith('GET /')) socket.write(page);
    else if (text.startsWith('POST /')) socket.write(order);
  });
}
