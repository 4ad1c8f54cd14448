// Redis's wire protocol, version 2. A reply is null, a number, a string, a list of replies, `{ ok }` or `{ err }`.

export const OK = { ok: 'OK' };

export function encodeReply(reply) {
  if (reply === null) return '$-1\r\n';
  if (typeof reply === 'number') return `:${reply}\r\n`;
  if (typeof reply === 'string') return `$${Buffer.byteLength(reply)}\r\n${reply}\r\n`;
  if (Array.isArray(reply)) return `*${reply.length}\r\n${reply.map(encodeReply).join('')}`;
  return reply.err ? `-${reply.err.replaceAll('\n', ' ')}\r\n` : `+${reply.ok}\r\n`;
}

/** The commands that are whole in `bytes`, and the bytes that follow them. */
export function decodeCommands(bytes) {
  const commands = [];
  let [at, end] = [0, 0];
  function readLength() {
    const lineEnd = bytes.indexOf(10, at);
    if (lineEnd < 0) return undefined;
    const length = Number(bytes.toString('latin1', at + 1, lineEnd - 1));
    at = lineEnd + 1;
    return length;
  }
  for (let count = readLength(); count !== undefined; count = readLength()) {
    const words = [];
    while (words.length < count) {
      const length = readLength();
      if (length === undefined || at + length + 2 > bytes.length) return { commands, rest: bytes.subarray(end) };
      words.push(bytes.toString('utf8', at, at + length));
      at += length + 2;
    }
    commands.push(words);
    end = at;
  }
  return { commands, rest: bytes.subarray(end) };
}
