import { startShop } from './shop.js';

/** The fields of a protobuf message, as a list of values for each field number. */
function fieldsOf(bytes = Buffer.alloc(0)) {
  const fields = {};
  let at = 0;
  const varint = () => {
    let value = 0;
    for (let scale = 1; ; scale *= 128) {
      value += (bytes[at] & 127) * scale;
      if (bytes[at++] < 128) return value;
    }
  };
  const slice = (length) => {
    at += length;
    return bytes.subarray(at - length, at);
  };
  const byWireType = { 0: varint, 1: () => slice(8), 2: () => slice(varint()), 5: () => slice(4) };
  while (at < bytes.length) {
    const tag = varint();
    fields[tag >> 3] ??= [];
    fields[tag >> 3].push(byWireType[tag & 7]());
  }
  return fields;
}

// The field numbers below are those of OTLP's common.proto and trace.proto.

const attributesOf = (pairs = []) =>
  Object.fromEntries(
    pairs.map(fieldsOf).map(({ 1: [key], 2: [value] }) => {
      const { 1: text, 3: integer } = fieldsOf(value);
      return [String(key), text ? String(text[0]) : integer[0]];
    }),
  );

function spanOf(bytes, resource) {
  const fields = fieldsOf(bytes);
  return {
    traceId: fields[1][0].toString('hex'),
    id: fields[2][0].toString('hex'),
    parent: fields[4]?.[0].toString('hex'),
    name: String(fields[5][0]),
    kind: [undefined, 'internal', 'server', 'client'][fields[6][0]],
    attributes: attributesOf(fields[9]),
    failed: fieldsOf(fields[15]?.[0])[3]?.[0] === 2,
    resource,
  };
}

/** An OTLP collector that decodes what it gets into `spans`. It answers with `status`, or without one, never. */
export async function startCollector(t) {
  const collector = await startShop(t, ({ body }, response) => {
    for (const { 1: resource, 2: scopes } of fieldsOf(body)[1].map(fieldsOf)) {
      const attributes = attributesOf(fieldsOf(resource[0])[1]);
      collector.spans.push(...scopes.flatMap((scope) => fieldsOf(scope)[2].map((span) => spanOf(span, attributes))));
    }
    if (collector.status) response.writeHead(collector.status).end();
  });
  return Object.assign(collector, { spans: [], status: 200 });
}
