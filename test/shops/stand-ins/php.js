// How PHP reads a request, as far as the stand-ins need it.

/** The last of two values wins, and dots and spaces in a name become underscores. */
const variables = (pairs) =>
  Object.fromEntries([...pairs].map(([name, value]) => [name.trimStart().replace(/[. ]/g, '_'), value]));

export const toInt = (text) => Math.trunc(Number.parseFloat(text)) || 0;

export async function readAsPhp({ method, url, headers, body }) {
  const { pathname, searchParams } = new URL(`http://shop${url}`);
  const isForm = method === 'POST' && /form/.test(headers['content-type']);
  const cookies = [...(headers.cookie ?? '').matchAll(/([^=;]+)=([^;]*)/g)];
  return {
    path: pathname,
    get: variables(searchParams),
    post: isForm ? variables(await new Response(body, { headers }).formData()) : {},
    // Of cookies, the first wins.
    cookie: variables(cookies.map(([, name, value]) => [name, decodeURIComponent(value)]).reverse()),
  };
}
