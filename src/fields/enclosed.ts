import type { Inbound } from '../sdk/index.js';
import type { FieldScope } from './compile.js';
import { fromJson } from './document.js';
import { Request } from './request.js';

/** Makes requests whose body is a message that another request encloses. They have no query and no path parameters. */
export function compileEnclosed({ needs }: FieldScope): (request: Inbound, message?: object) => Inbound {
  needs.body = needs.parse = true;
  return (outer, message) => {
    const { method, path, headers, sender, bytes } = outer as Request;
    const body = message ? Buffer.from(JSON.stringify(message)) : bytes;
    const request = new Request(method, '/', headers, sender, body);
    request.path = path;
    if (message) request.bodyDocument = fromJson(String(body));
    return request;
  };
}
