import t from 'tap';
import { CHALLENGE, solutionOf } from '../../support/challenge.js';
import { startGateway } from '../../support/gateway.js';
import { startShop } from '../../support/shop.js';
import { manualClock, tally, until } from '../../support/wait.js';
import { startProviderMock } from './provider-mock.js';

const shop = await startShop(t);

async function start(t, provider, more) {
  const [mock, clock] = [await startProviderMock(t), manualClock()];
  const chain = [{ challenge: mock.options(provider, { work: { max: 1000 }, ...more }) }];
  const gateway = await startGateway(t, { shop, chain, trusted_proxies: ['127.0.0.1'] }, { clock });
  const ask = (user = 'ann') => gateway.send(CHALLENGE, { method: 'POST', user });
  function handIn(challenge, solution, { user = 'ann', from = '198.51.100.1' } = {}) {
    const { method, headers } = solutionOf(challenge, solution);
    return gateway.send(CHALLENGE, { method, user, headers: { ...headers, 'x-forwarded-for': from } });
  }
  const isDown = async () => (await gateway.metric('sluice_challenge_provider_down')) === 1;
  return { mock, clock, gateway, ask, handIn, isDown };
}

const UNFIT = {
  turnstile: [{ action: 'login' }, { action: undefined }, { cdata: 'of another challenge' }],
  hcaptcha: [{ sitekey: 'an-easier-site' }, { hostname: 'not-provided' }],
  'recaptcha-v2': [{ hostname: undefined }],
  'recaptcha-v3': [{ action: 'login' }, { score: 0.4 }, { score: undefined }],
};

for (const [provider, unfit] of Object.entries(UNFIT)) {
  t.test(`a token from ${provider} clears one buyer, if it was made for this site and use`, async (t) => {
    const { mock, gateway, ask, handIn } = await start(t, provider);
    const { json: challenge, text } = await ask();
    t.has(challenge, { provider, site_key: 'the-site-key' });
    t.notMatch(text, /secret/);
    const mint = (facts) => mock.mint({ action: challenge.action, cdata: challenge.cdata, score: 0.5, ...facts });
    for (const facts of [{ hostname: 'other.example' }, ...unfit])
      t.equal((await handIn(challenge, mint(facts))).result, 'challenge_required', JSON.stringify(facts));
    t.has(gateway.logged(/another use/), [{ token_hostname: 'other.example' }]);

    const token = mint();
    const { clearance } = (await handIn(challenge, token)).json;
    t.has(mock.calls.at(-1), { response: token, remoteip: '198.51.100.1' });
    t.equal((await gateway.send('/', { user: 'ann', headers: { 'challenge-clearance': clearance } })).result, 200);

    const calls = mock.calls.length;
    t.match((await handIn((await ask('bob')).json, token, { user: 'bob' })).json.detail, /has been used/);
    t.match((await handIn(challenge, mint(), { user: 'bob' })).json.detail, /another buyer/);
    for (const malformed of ['', 'two words', 'x'.repeat(8001)])
      t.equal((await handIn(challenge, malformed)).result, 'challenge_required');
    t.equal(mock.calls.length, calls, 'none of which costs a call');
  });
}

t.test('a token counts once even if the provider accepts it twice', async (t) => {
  const { mock, ask, handIn } = await start(t, 'recaptcha-v2', { hostnames: 'com.example.shop' });
  mock.forgets = true;
  const token = mock.mint({ hostname: undefined, apk_package_name: 'com.example.shop' });
  const results = ['ann', 'bob', 'cat'].map(
    async (user) => (await handIn((await ask(user)).json, token, { user })).result,
  );
  t.same(tally(await Promise.all(results)), { 200: 1, challenge_required: 2 });
});

t.test('made-up tokens cause few calls, and leave some for other addresses', async (t) => {
  const { mock, clock, ask, handIn } = await start(t, 'hcaptcha', { verify_rate: '60/m' });
  const challenge = (await ask()).json;
  const flood = async (from, length, token = () => 'made-up') => {
    const answers = await Promise.all(Array.from({ length }, () => handIn(challenge, token(), { from })));
    return tally(answers.map(({ result }) => result));
  };
  t.same(await flood('203.0.113.1', 30), { challenge_required: 20, rate_limited: 10 });
  t.same(await flood('203.0.113.2', 30), { challenge_required: 10, overloaded: 20 });
  let passed = 0;
  while ((await handIn(challenge, mock.mint())).result === 200) passed++;
  t.same([passed, mock.calls.length], [30, 60], 'passes do not count against their address');
  clock.advance(120_000);
  t.same(await flood('203.0.113.1', 1, mock.mint), { 200: 1 });
});

const FAULTS = {
  'an error page': (response) => response.writeHead(502).end('<h1>Bad gateway</h1>'),
  'a broken connection': (response) => response.destroy(),
  'an internal error': (response) => response.end('{"success":false,"error-codes":["internal-error"]}'),
  'an answer of no end': (response) => response.end(`{"success":true${' '.repeat(100_000)}}`),
};

t.test('while the provider is down, a proof of work takes its place', async (t) => {
  const { mock, clock, gateway, ask, handIn, isDown } = await start(t, 'turnstile');
  const challenge = (await ask()).json;
  /** A challenge that is asked for a while after the last probe causes the next. */
  const probeUntil = (down) =>
    until(async () => {
      clock.advance(5000);
      await ask();
      return (await isDown()) === down;
    });
  for (const [name, fault] of Object.entries(FAULTS)) {
    mock.fault = fault;
    await probeUntil(true);
    const fallback = (await ask()).json;
    t.equal(fallback.provider, 'proof-of-work', name);
    t.equal((await handIn(fallback)).json.state, 'cleared');
    if (name === 'an error page') t.match((await handIn(challenge, 'a-token')).json.detail, /Ask for a new challenge/);
    mock.fault = undefined;
    await probeUntil(false);
    t.equal((await ask()).json.provider, 'turnstile');
  }
  t.equal(gateway.logged(/provider is unavailable/).length, 4);
  t.notMatch(JSON.stringify(gateway.logs), /the secret key/);
});

t.test('a token that upsets the provider lets nobody off, and can be sent again', async (t) => {
  const { mock, gateway, ask, handIn, isDown } = await start(t, 'hcaptcha');
  const challenge = (await ask()).json;
  await handIn(challenge, mock.mint());
  const token = mock.mint();
  mock.fault = FAULTS['an internal error'];
  t.equal((await handIn(challenge, token)).result, 'overloaded');
  mock.fault = undefined;
  t.notOk(await isDown());
  t.equal((await handIn(challenge, token)).result, 200);
  t.equal(await gateway.metric('sluice_challenge_verify_calls_total', { result: 'failed' }), 1);
});

t.test('a wrong secret key is logged, and when_down: refuse lets nobody new in', async (t) => {
  const { gateway, ask, isDown } = await start(t, 'turnstile', { secret_key: 'mistyped', when_down: 'refuse' });
  await ask();
  await until(isDown);
  t.has(await ask(), { result: 'overloaded', headers: { 'retry-after': '2' } });
  t.match(gateway.logged(/provider is unavailable/), [{ cause: /invalid-input-secret/ }]);
});
