/** Browsers list a few languages. Reading no more keeps a long header as cheap as a usual one. */
const MAX_RANGES = 16;
const MAX_HEADER_LENGTH = 256;

/** `zh-hant-tw` gives `zh-hant`, then `zh`, and then ''. */
export const parentOf = (tag: string): string => tag.slice(0, Math.max(0, tag.lastIndexOf('-')));

/**
 * The offer for the range of an Accept-Language that has the highest weight, and of those the first. A range such as
 * `pt-BR` falls back to `pt`, as in the lookup of RFC 4647. The keys of `offers` are in lower case.
 *
 * It runs for each refusal of a browser, so it sorts nothing, and stops at the first match that has full weight.
 */
export function chooseLanguage<T>(header: string, offers: ReadonlyMap<string, T>): T | undefined {
  const text = header.slice(0, MAX_HEADER_LENGTH);
  let best: T | undefined;
  let bestWeight = 0;
  for (let start = 0, count = 0; start < text.length && count < MAX_RANGES && bestWeight < 1; count++) {
    const comma = text.indexOf(',', start);
    const range = text.slice(start, comma < 0 ? undefined : comma).toLowerCase();
    start += range.length + 1;
    const semicolon = range.indexOf(';');
    const weight = semicolon < 0 ? 1 : Number(range.slice(range.indexOf('=') + 1));
    if (!(weight > bestWeight)) continue;
    let tag = (semicolon < 0 ? range : range.slice(0, semicolon)).trim();
    while (tag !== '' && !offers.has(tag)) tag = parentOf(tag);
    if (tag === '') continue;
    best = offers.get(tag);
    bestWeight = weight;
  }
  return best;
}
