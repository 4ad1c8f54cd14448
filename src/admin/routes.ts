import { unescape as percentDecode } from 'node:querystring';
import { AdminProblem } from '../sdk/index.js';
import type { Endpoint } from './endpoint.js';

function paramsOf(pattern: string, path: string): Record<string, string> | undefined {
  const match = new RegExp(`^${pattern.replace(/:(\w+)/g, '(?<$1>[^/]+)')}$`).exec(path);
  if (!match) return undefined;
  return Object.fromEntries(Object.entries(match.groups ?? {}).map(([name, value]) => [name, percentDecode(value)]));
}

/** The first route with this method and path. Throws a 404 or a 405 if there is none. */
export function findRoute(routes: readonly Endpoint[], method: string | undefined, path: string) {
  const matches = routes.flatMap((route) => {
    const params = paramsOf(route.path, path);
    return params ? [{ route, params }] : [];
  });
  const found = matches.find(({ route }) => route.method === method);
  if (found) return found;
  const Allow = [...new Set(matches.map(({ route }) => route.method))].join(', ');
  if (!Allow) throw new AdminProblem(404, 'not_found', 'There is no such admin route.');
  throw new AdminProblem(405, 'bad_request', `Use ${Allow}.`, { headers: { Allow } });
}
