// The token is in sessionStorage, which outlives a reload and which no other tab can read.

/** A proxy may serve several gateways' pages from one origin. */
const KEY = `sluice token ${location.pathname}`;

/** A browser may forbid storage. The page then works until it is reloaded. */
function withStorage<T>(use: (storage: Storage) => T): T | undefined {
  try {
    return use(sessionStorage);
  } catch {
    return undefined;
  }
}

export const keptToken = (): string | undefined => withStorage((storage) => storage.getItem(KEY) ?? undefined);

export const keepToken = (token: string): void => withStorage((storage) => storage.setItem(KEY, token));

export const forgetToken = (): void => withStorage((storage) => storage.removeItem(KEY));

/** Loading the page again also forgets all that was read and typed. */
export function signOut(): void {
  forgetToken();
  location.reload();
}
