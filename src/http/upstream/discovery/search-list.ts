/** How a short name is completed, as in resolv.conf(5). Node's resolver asks only for the name as it is given. */
export interface SearchList {
  readonly domains: readonly string[];
  /** A name with fewer dots is tried in the domains first. Kubernetes sets 5. */
  readonly ndots: number;
}

const MAX_NDOTS = 15;

export function parseResolvConf(text: string): SearchList {
  let domains: string[] = [];
  let ndots = 1;
  for (const line of text.split('\n')) {
    const [keyword, ...words] = line
      .replace(/[#;].*/, '')
      .trim()
      .split(/\s+/);
    // Of these two, the last one counts. systemd writes "search ." for none.
    if (keyword === 'search' || keyword === 'domain') domains = words.filter((domain) => domain !== '.');
    if (keyword === 'options')
      ndots = Math.min(MAX_NDOTS, Number(/.*\bndots:(\d+)/.exec(words.join(' '))?.[1] ?? ndots));
  }
  return { domains, ndots };
}

/** The full names to try, in order. */
export function candidatesFor(name: string, { domains, ndots }: SearchList): string[] {
  if (name.endsWith('.')) return [name];
  const completed = domains.map((domain) => `${name}.${domain}`);
  return name.split('.').length > ndots ? [name, ...completed] : [...completed, name];
}
