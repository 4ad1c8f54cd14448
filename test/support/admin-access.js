export const ROLES = ['read', 'operate', 'admin'];

const HOLDERS = { read: 'rita', operate: 'otto', admin: 'ada' };

export const tokenOf = (role) => `the-${role}-token-of-the-tests`;

/** The `admin` of a config, with a token for each role. */
export const adminWithRoles = (more) => ({
  listen: '127.0.0.1:0',
  tokens: ROLES.map((role) => ({ name: HOLDERS[role], token: tokenOf(role), role })),
  ...more,
});

/** Calls a gateway's admin port with a token. `request` is such as `POST /v1/reload`. */
export function callWith(gateway, token, request, { headers, ...options } = {}) {
  const [method, path] = request.split(' ');
  return gateway.admin(path, { method, headers: { authorization: `Bearer ${token}`, ...headers }, ...options });
}

export const callAs = (gateway, role, request, options) => callWith(gateway, tokenOf(role), request, options);
