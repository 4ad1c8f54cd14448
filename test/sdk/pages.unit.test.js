import { readdirSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import t from 'tap';
import { readSource } from '../../dist/src/config/source.js';
import { ReplyRenderer } from '../../dist/src/pipeline/reply-renderer.js';
import { COMMON_TEXTS, Headers, REASONS, refusal } from '../../dist/src/sdk/index.js';
import { Pages } from '../../dist/src/sdk/pages/pages.js';
import { REFUSAL_TEXTS } from '../../dist/src/sdk/pages/refusal-texts.js';
import { LANGUAGES, placeholdersIn } from '../../dist/src/sdk/pages/texts.js';
import { Worker } from '../../dist/src/server/worker.js';
import { ROOT, startGateway, writeConfig } from '../support/gateway.js';
import { writePlugin } from '../support/plugin.js';
import { saleConfig } from '../support/sale.js';
import { scratchFolder } from '../support/scratch.js';
import { manualClock } from '../support/wait.js';

const asBrowser = (language) => ({ accept: 'text/html', ...(language && { 'accept-language': language }) });
const headingOf = ({ text }) => /<h1>(.*)<\/h1>/.exec(text)?.[1];

/** A config that refuses everything as `blocked`, in a folder with these files. */
function configWith(t, pages, files = {}, rest = {}) {
  const folder = scratchFolder(t);
  for (const [name, content] of Object.entries(files)) writeFileSync(join(folder, name), content);
  return writeConfig(t, { chain: ['deny'], pages, ...rest }, folder);
}

t.test('every built-in text is in every language, with the same placeholders', async (t) => {
  const names = readdirSync(join(ROOT, 'plugins'));
  const plugins = await Promise.all(names.map((name) => import(`../../dist/plugins/${name}/index.js`)));
  const groups = [COMMON_TEXTS, REFUSAL_TEXTS, ...plugins.map((plugin) => plugin.default.texts ?? {})];
  const faults = groups.flatMap(Object.values).flatMap(({ key, translations }) => {
    const placeholders = (tag) => translations[tag] && `(${placeholdersIn(translations[tag]).sort()})`;
    return LANGUAGES.filter((tag) => placeholders(tag) !== placeholders('en')).map((tag) => `${key} in ${tag}`);
  });
  t.same(faults, []);
  const untold = Object.keys(REASONS).filter(
    (name) => !REFUSAL_TEXTS[`${name}.title`] || !REFUSAL_TEXTS[`${name}.advice`],
  );
  t.same(untold, [], 'and each reason has a title and advice');
});

t.test('a page follows Accept-Language, and JSON does not', async (t) => {
  const gateway = await startGateway(t, configWith(t));
  const choices = [
    [undefined, 'en'],
    ['de-CH,de;q=0.9,en;q=0.8', 'de'],
    ['ZH-hant-TW', 'zh'],
    ['en;q=0.2, pt-BR ; q=0.7, es;q=0.7', 'pt'],
    ['ko,ja;q=0.5', 'ja'],
    ['fr;q=0,es;q=0.001', 'es'],
    ['fr;q=0', 'en'],
    ['ko,*;q=0.5', 'en'],
    [';;,,-,de;q=much,__proto__,fr;q=0.1', 'fr'],
    [`${'xx,'.repeat(2000)}de`, 'en'],
  ];
  for (const [header, language] of choices) {
    const { headers, text } = await gateway.send('/', { headers: asBrowser(header) });
    const found = [headers['content-language'], /<html lang="(\w+)"/.exec(text)[1], headers.vary];
    t.same(found, [language, language, 'Accept, Accept-Language'], header?.slice(0, 50));
  }
  t.equal(headingOf(await gateway.send('/', { headers: asBrowser('de') })), 'Diese Anfrage ist nicht erlaubt');
  const { json, headers } = await gateway.send('/', { headers: { 'accept-language': 'de' } });
  t.strictSame(json, { title: 'This request is not allowed.', status: 403, reason: 'blocked' });
  t.same([headers['content-language'], headers.vary], [undefined, undefined]);
});

t.test('a page is built once for each language, however the header is spelled', async (t) => {
  const settings = { shop: '/', style: '', language: 'en', timeZone: 'UTC', texts: new Map() };
  const renderer = new ReplyRenderer({}, new Pages(settings, LANGUAGES));
  const shed = refusal('shed');
  const pageFor = (header) => renderer.render(shed, { method: 'GET', headers: Headers.from(asBrowser(header)) });
  const pages = Array.from({ length: 3000 }, (_, index) => pageFor(`x${index},${LANGUAGES[index % 7]}-${index}`));
  t.equal(new Set(pages).size, 7);
});

t.test("a merchant's texts replace the built-in ones, inline or from files, and stay text", async (t) => {
  const texts = {
    en: { refusal: { 'blocked.title': '<b>No</b> & "no"' }, 'common.reason': 'Quote {reason}' },
    DE: 'de.yaml',
    pt_br: 'pt.json',
    ar: { 'refusal.blocked.title': 'ممنوع' },
  };
  const files = {
    'de.yaml': '\uFEFFrefusal:\r\n  blocked:\r\n    title: Nein\r\n',
    'pt.json': '{\n\t"refusal.blocked.advice": "Fale conosco"\n}',
  };
  const pages = {
    name: 'Tom & Co',
    shop: 'https://shop.example/?a="',
    logo: 'https://cdn.example/logo.png',
    language: 'de',
    texts,
  };
  const gateway = await startGateway(t, configWith(t, pages, files));
  const inLanguage = (language) => gateway.send('/', { headers: asBrowser(language) });

  const english = await inLanguage('en');
  t.equal(headingOf(english), '&#60;b&#62;No&#60;/b&#62; &#38; &#34;no&#34;');
  t.match(english.text, 'Quote blocked');
  t.match(english.text, '<img src="https://cdn.example/logo.png" alt="Tom &#38; Co">');
  t.match(english.text, '<a href="https://shop.example/?a=&#34;">Back to the shop</a>');
  t.equal(headingOf(await inLanguage('ko')), 'Nein', 'the default language');
  t.match(
    (await inLanguage('pt-BR')).text,
    /lang="pt-BR".*não é permitida.*Fale conosco/s,
    'a region adds to its language',
  );
  t.notMatch((await inLanguage('pt-PT')).text, 'Fale conosco');
  t.match((await inLanguage('ar-EG')).text, /lang="ar" dir="rtl".*ممنوع.*Zurück zum Shop/s, 'a language of their own');
});

t.test('`languages` limits the choice, a logo may be a file, and `replies` comes first', async (t) => {
  const files = {
    'logo.svg': '<svg xmlns="http://www.w3.org/2000/svg"/>',
    'all.yaml': 'fr: { refusal.blocked.title: Non }',
  };
  const routes = [
    { name: 'worded', match: { path: '/worded' }, chain: ['deny'], replies: { blocked: { body: 'Go away' } } },
    { name: 'all', match: { path: '/*' }, chain: ['deny'] },
  ];
  const pages = { languages: ['fr', 'es-MX'], logo: 'logo.svg', texts: 'all.yaml' };
  const gateway = await startGateway(t, configWith(t, pages, files, { routes }));
  const page = await gateway.send('/', { headers: asBrowser('en') });
  t.equal(headingOf(page), 'Non');
  t.equal((await gateway.send('/', { headers: asBrowser('es') })).headers['content-language'], 'es-MX');
  const logo = await gateway.send(/<img src="([^"]+)"/.exec(page.text)[1]);
  t.has(logo, { status: 200, text: files['logo.svg'], headers: { 'content-type': 'image/svg+xml' } });
  const worded = await gateway.send('/worded', { headers: asBrowser('fr') });
  t.same([worded.text, worded.headers['content-language']], ['Go away', undefined]);
});

t.test('a mistake under `pages` is named, with its line', async (t) => {
  const inEnglish = (texts) => ({ texts: { en: texts } });
  const mistakes = [
    [{ color: '#c00' }, /unknown key "color"; did you mean "colour"/],
    [{ colour: null }, /pages.colour: expected a colour in quotes/],
    [{ colour: 'reddish' }, /pages.colour: expected a colour/],
    [{ shop: 'javascript:alert(1)' }, /pages.shop: expected a path/],
    [{ logo: 'absent.png' }, /pages.logo: expected an http or https URL, or an image file.*ENOENT/],
    [{ logo: 'de.yaml' }, /does not end like that of an image/],
    [{ time_zone: 'Berlin' }, /expected a time zone/],
    [{ language: 'it' }, /pages.language: expected one of en, zh, .* or a language that has "texts"/],
    [{ texts: { jp: {} } }, /expected a language tag such as de, ja or pt-BR, got "jp"/],
    [{ texts: { de: {}, DE: {} } }, /the language "de" is given twice/],
    [inEnglish({ 'refusal.soldout.title': 'x' }), /unknown name "soldout"; did you mean "sold_out"/],
    [inEnglish({ 'refusal.sold_out': 'x' }), /expected "refusal.sold_out." and then one of title, advice/],
    [inEnglish({ 'common.opens_at': 'At {tme}' }), /unknown placeholder "tme"; did you mean "time"/],
    [inEnglish({ 'common.opens_at': 'At {{time}}' }), /expected braces only around a placeholder/],
    [inEnglish({ 'common.opens_at': { time: null } }), /in quotes if it starts with "{"/],
    [inEnglish({ 'common.try_again': '' }), /try_again: expected some text/],
    [inEnglish({ 'common.try_again.title': 'x' }), /did you mean "common.try_again"/],
    [inEnglish({ 'common.try_again': 'a', common: { try_again: 'b' } }), /"common.try_again" is given twice/],
    [{ texts: { de: 'de.yaml' } }, /pages.texts.de: de.yaml:2:3 common: .*did you mean "try_again"/],
    [{ texts: 'empty.yaml' }, /empty.yaml:1:1 expected a map, got nothing/],
    [{ texts: 'latin1.yaml' }, /expected a map, or a YAML or JSON file in UTF-8/],
  ];
  const files = {
    'empty.yaml': '',
    'de.yaml': 'common:\n  tryagain: Nochmal',
    'latin1.yaml': Buffer.from('de: zurück', 'latin1'),
  };
  for (const [pages, message] of mistakes) {
    await t.rejects(Worker.build(readSource(configWith(t, pages, files), {})), message, JSON.stringify(pages));
  }
});

t.test('without scripts, a page tells the opening time and what became of a form', async (t) => {
  const clock = manualClock();
  const sale = { starts_at: '2027-01-01T03:00:00Z' };
  const config = saleConfig({ shop: { url: 'http://127.0.0.1:1' }, sale, pages: { time_zone: 'Asia/Tokyo' } });
  const gateway = await startGateway(t, config, { clock });
  const post = async (path) =>
    (await gateway.send(path, { user: 'a', json: { sku: '42' }, headers: asBrowser() })).text;
  t.match(await post('/orders'), /January 1, 2027 at 12:00:00\sPM GMT\+9.*>3 hours<.*did not go through.*Back button/s);
  clock.advance(170 * 60_000);
  t.match(await post('/orders'), '>10 minutes<');
  t.match(await post('/other'), /The shop did not answer.*may have gone through/s);
});

t.test("a plugin's page is written in the same way, and a subclass may leave out the audience", async (t) => {
  const plugin = writePlugin(t, 'own', (_options, host, { Refusal, defineTexts, html, pageReply }) => {
    const { hello } = defineTexts('own', { hello: { en: 'Hello {who}', de: 'Hallo {who}' } });
    class Own extends Refusal {
      worded(wording, form) {
        return super.worded(wording, form);
      }
    }
    const greeting = host.pages.perLanguage((page) =>
      pageReply(page, { title: page.text(hello, { who: '{who} <$&>' }), body: html`<p>${'<'}</p>` }),
    );
    return {
      onRequest: (request) => (request.path === '/' ? greeting(request) : new Own('ended', { detail: '<Over>' })),
    };
  });
  const gateway = await startGateway(t, { plugins: [plugin], chain: ['own'] });
  t.match(
    (await gateway.send('/', { headers: asBrowser('de') })).text,
    '<h1>Hallo {who} &#60;$&#38;&#62;</h1><p>&#60;</p>',
  );
  t.match(headingOf(await gateway.send('/', { headers: asBrowser('ja') })), /^Hello/);
  t.match((await gateway.send('/over', { headers: asBrowser() })).text, /has ended.*<p lang="en">&#60;Over&#62;/s);
});
