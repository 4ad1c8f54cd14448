import { unknown } from '../../config/problems.js';
import { type Field, fieldName, OptionError } from '../../sdk/index.js';
import type { Request } from '../request.js';
import { bodyDocument } from './body.js';
import { cookieReader } from './cookie.js';
import { type Branch, fromPairs, itemsAt, valueAt } from './document.js';
import { agree } from './unreadable.js';

/** What a field may refer to, where it is used. */
export interface Scope {
  /** The top-level `user:`. */
  user: readonly string[] | undefined;
  params: readonly string[];
  onBodyField(): void;
}

type Reader = (request: Request) => string | undefined;

export function compileFields(names: string | readonly string[], scope: Scope): Field {
  const fields = [names].flat().map((name) => compileField(name, scope));
  if (fields.length === 1) return fields[0] as Field;
  return single((request) => {
    let joined = '';
    for (const field of fields) {
      const value = field.read(request);
      if (value === undefined) return undefined;
      // With its length in front, no value can pass for two.
      joined += `${value.length}:${value}`;
    }
    return joined;
  });
}

function compileField(name: string, scope: Scope): Field {
  const mistake = fieldName().safeParse(name).error?.issues[0];
  if (mistake) throw new OptionError(`${mistake.message}, got ${JSON.stringify(name)}`);
  const [source = '', ...steps] = name.split('.');
  const rest = steps.join('.');
  switch (source) {
    case 'ip':
      return single((request) => request.sender.network);
    case 'user':
      return single(userReader(scope));
    case 'header':
      return single(headerReader(rest.toLowerCase()));
    case 'cookie':
      return single(cookieReader(rest));
    case 'param':
      if (!scope.params.includes(rest)) throw new OptionError(unknown('path parameter', rest, scope.params));
      return single((request) => request.params?.[rest]);
    case 'query':
      return inDocument(queryDocument, steps);
    case 'body':
      scope.onBodyField();
      return inDocument(bodyDocument, steps);
    default:
      return single((request) => request[source as 'method' | 'host' | 'path']);
  }
}

function single(reader: Reader): Field {
  return {
    read: (request) => reader(request as Request) || undefined,
    items(request) {
      const value = reader(request as Request);
      return new Map(value === undefined ? [] : [['', value]]);
    },
  };
}

function inDocument(documentOf: (request: Request) => Branch, written: string[]): Field {
  const steps = written.flatMap((step) => step.toLowerCase().replaceAll('[]', '[*]').replaceAll(']', '').split('['));
  const field = single((request) => valueAt(documentOf(request), steps));
  return steps.includes('*') ? { ...field, items: (request) => itemsAt(documentOf(request as Request), steps) } : field;
}

function queryDocument(request: Request): Branch {
  const queryAt = request.target.indexOf('?');
  request.queryDocument ??= queryAt < 0 ? [] : fromPairs(new URLSearchParams(request.target.slice(queryAt)));
  return request.queryDocument;
}

function headerReader(name: string): Reader {
  return (request) => request.headers.all(name).reduce<string | undefined>(agree, undefined);
}

function userReader(scope: Scope): Reader {
  if (!scope.user)
    throw new OptionError('expected a top-level "user" that names the buyer, such as "user: cookie.sid"');
  // A path parameter may name the buyer on some routes only.
  const usable = scope.user.filter((name) => !name.startsWith('param.') || scope.params.includes(name.slice(6)));
  const fields = (usable.length > 0 ? usable : scope.user).map((name) => compileField(name, scope));
  return (request) => {
    for (const field of fields) request.user ??= field.read(request);
    return request.user;
  };
}
