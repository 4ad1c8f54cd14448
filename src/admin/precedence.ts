import type { AdminRouteSpec } from '../sdk/admin.js';

/** The routes of the first release, which keep their place in the order. Never add to them. */
const FIRST_ROUTES = new Set([
  ...['/healthz', '/readyz', '/metrics', '/war-room/figures'].map((path) => `GET ${path}`),
  ...['sales', 'sales/:name', 'sales/:name/claims', 'config', 'switches'].map((path) => `GET /v1/${path}`),
  ...['switches/:name', 'rooms', 'limits/top', 'bans'].map((path) => `GET /v1/${path}`),
  ...['sales/:name/pause', 'sales/:name/resume', 'reload', 'bans', 'cache/purge'].map((path) => `POST /v1/${path}`),
  ...['claims', 'orders'].flatMap((kind) => [`POST /v1/${kind}/:id/confirm`, `POST /v1/${kind}/:id/release`]),
  ...['PUT /v1/switches/:name', 'DELETE /v1/switches/:name', 'DELETE /v1/bans/:id'],
]);

/**
 * Puts the routes that Sluice has added since its first release last, so that an upgrade never hides a route of the
 * user's own plugins, which are those in `custom`. The order is otherwise kept.
 */
export function withCustomFirst<Route extends AdminRouteSpec>(routes: Route[], custom: ReadonlySet<Route>): Route[] {
  const yields = (route: Route) => !custom.has(route) && !FIRST_ROUTES.has(`${route.method} ${route.path}`);
  return routes.toSorted((a, b) => Number(yields(a)) - Number(yields(b)));
}

/** For the war room and the commands, which mean Sluice's route wherever a plugin has the same path. */
export const withCustomLast = <Route>(routes: Route[], custom: ReadonlySet<Route>): Route[] =>
  routes.toSorted((a, b) => Number(custom.has(a)) - Number(custom.has(b)));
