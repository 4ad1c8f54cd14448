import type { Socket } from 'node:net';
import { type LoopbackServer, serveOnLoopback } from './loopback-server.js';
import { type RespValue, StubScripts } from './stub-scripts.js';

const MAX_COMMAND_BYTES = 2 ** 20;

function encode(value: RespValue): string {
  if (typeof value === 'number') return `:${value}\r\n`;
  if (typeof value === 'string') return `$${value.length}\r\n${value}\r\n`;
  return `*${value.length}\r\n${value.map(encode).join('')}`;
}

/** The first command in `text`, which is a list of strings in Redis's protocol. Undefined until all of it has come. */
function firstCommand(text: string): { words: string[]; end: number } | undefined {
  let end = 0;
  function nextNumber(): number | undefined {
    const lineEnd = text.indexOf('\r\n', end);
    if (lineEnd < 0) return undefined;
    const number = Number(text.slice(end + 1, lineEnd));
    if (!(number >= 0)) throw new Error('expected a length');
    end = lineEnd + 2;
    return number;
  }
  const words: string[] = [];
  const count = nextNumber() ?? Infinity;
  while (words.length < count) {
    const length = nextNumber();
    if (length === undefined || end + length + 2 > text.length) return undefined;
    words.push(text.slice(end, end + length));
    end += length + 2;
  }
  return { words, end };
}

/** Speaks enough of Redis's protocol for one gateway to sell, so that the real client's code runs without a Redis. */
export function startStubRedis(password: string): Promise<LoopbackServer> {
  let subscriber: Socket | undefined;
  const scripts = new StubScripts((channel, message) => subscriber?.write(encode(['message', channel, message])));

  function answer([name, ...rest]: string[], socket: Socket): RespValue {
    if (name === 'eval' || name === 'evalsha') return scripts.run(rest[2] ?? '', rest.slice(2 + Number(rest[1])));
    if (name === 'info') return 'loading:0';
    if (name !== 'subscribe') return 'OK';
    subscriber = socket;
    return [name, rest[0] ?? '', 1];
  }

  return serveOnLoopback((socket) => {
    let [unread, hasPassword] = ['', false];
    return (text) => {
      unread += text;
      if (unread.length > MAX_COMMAND_BYTES) throw new Error('the command is too long');
      for (let command = firstCommand(unread); command; command = firstCommand(unread)) {
        unread = unread.slice(command.end);
        hasPassword ||= command.words[1] === password;
        if (!hasPassword) throw new Error('expected AUTH first');
        socket.write(encode(answer(command.words, socket)), 'latin1');
      }
    };
  });
}
