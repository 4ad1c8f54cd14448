import {
  ADMIN_ROLES,
  type AdminCaller,
  AdminProblem,
  type AdminRole,
  type AdminRoute,
  type AdminRouteSpec,
} from '../sdk/admin.js';

export const roleFor = ({ method, role }: AdminRouteSpec): AdminRole => role ?? (method === 'GET' ? 'read' : 'operate');

export const hasRole = ({ role }: AdminCaller, needed: AdminRole): boolean =>
  ADMIN_ROLES.indexOf(role) >= ADMIN_ROLES.indexOf(needed);

/** For a route that answers with what others give: the GET at this path, unless the caller may not call it. */
export function readableAt(routes: readonly AdminRoute[], path: string, caller: AdminCaller): AdminRoute | undefined {
  const route = routes.find((route) => route.method === 'GET' && route.path === path);
  return route && hasRole(caller, roleFor(route)) ? route : undefined;
}

/** Throws a 403 unless the caller has the role. `what` is the subject of the message. */
export function requireRole(caller: AdminCaller, needed: AdminRole, what = 'This'): void {
  if (hasRole(caller, needed)) return;
  const detail = `${what} needs the role "${needed}", and the token "${caller.name}" has "${caller.role}".`;
  throw new AdminProblem(403, 'forbidden', detail, { members: { role: caller.role, needs: needed } });
}
