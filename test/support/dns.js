import { createSocket } from 'node:dgram';
import { once } from 'node:events';
import ipaddr from 'ipaddr.js';

const TYPES = { 1: 'A', 28: 'AAAA', 33: 'SRV' };
const [SERVER_FAILURE, NO_SUCH_NAME] = [2, 3];
const HEADER_BYTES = 12;
/** A pointer to the question's name. */
const SAME_NAME = 0xc000 + HEADER_BYTES;

const words = (...numbers) => Buffer.from(numbers.flatMap((number) => [number >> 8, number & 0xff]));
const labelsOf = (name) =>
  [...name.split('.').filter(Boolean), ''].flatMap((label) => [label.length, ...Buffer.from(label)]);

function dataOf(record) {
  if (typeof record === 'string') return Buffer.from(ipaddr.parse(record).toByteArray());
  const { priority = 0, weight = 0, port, target } = record;
  return Buffer.concat([words(priority, weight, port), Buffer.from(labelsOf(target))]);
}

/** A DNS server on loopback. `zone` maps a name to `{ A, AAAA, SRV, ttl }`, where a type has a list or 'fail'. */
export async function startDns(t, zone = {}) {
  const socket = createSocket('udp4').bind(0, '127.0.0.1');
  await once(socket, 'listening');
  t.teardown(() => socket.close());
  const dns = { zone, asked: [], address: `127.0.0.1:${socket.address().port}` };
  socket.on('message', (query, { address, port }) => {
    const labels = [];
    let at = HEADER_BYTES;
    for (; query[at] > 0; at += query[at] + 1) labels.push(query.toString('latin1', at + 1, at + 1 + query[at]));
    const [name, type] = [labels.join('.').toLowerCase(), query.readUInt16BE(at + 1)];
    dns.asked.push(`${TYPES[type]} ${name}`);
    const entry = zone[name];
    const records = entry?.[TYPES[type]] ?? [];
    const code = entry ? (records === 'fail' ? SERVER_FAILURE : 0) : NO_SUCH_NAME;
    const answers = (code ? [] : records.map(dataOf)).map((data) =>
      Buffer.concat([words(SAME_NAME, type, 1, 0, entry.ttl ?? 0, data.length), data]),
    );
    const header = words(query.readUInt16BE(0), 0x8180 | code, 1, answers.length, 0, 0);
    socket.send(Buffer.concat([header, query.subarray(HEADER_BYTES, at + 5), ...answers]), port, address);
  });
  return dns;
}
