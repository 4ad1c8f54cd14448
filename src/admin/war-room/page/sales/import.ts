import { html, nothing, type TemplateResult } from 'lit-html';
import { isUnderWay, NO_ANSWER, Refused, send, whyNot, withQuery } from '../api.js';
import { count, plural } from '../format.js';
import { button, choice, hint, panel, warning } from '../parts.js';
import { may, type Notice, update } from '../state.js';

/** As the gateway's own limits for an import. */
const MAX_BYTES = 64 * 2 ** 20;
const TIMEOUT_MS = 420_000;
const MAX_LINES = 200;

const TASK = 'import';
const OWN_ZONE = Intl.DateTimeFormat().resolvedOptions().timeZone;
const ZONES = [...new Set([OWN_ZONE, 'UTC', ...Intl.supportedValuesOf('timeZone')])];

interface ImportChanges {
  added: string[];
  /** Only the first of those. */
  added_with: { name: string; keys: string[] }[];
  changed: { name: string; changes: string[] }[];
  unchanged: number;
  notes: string[];
}

/** A file as it was when it was chosen. Saving it again on the disk does not change what is imported. */
interface Draft {
  readonly name: string;
  readonly bytes: ArrayBuffer;
  readonly zone: string;
  /** With its `tag`, the gateway refuses the import if the file would by then make other changes. */
  preview?: ImportChanges & { tag: string };
  failure?: string;
  problems?: string[];
}

let draft: Draft | undefined;
let zone = '';
/** The gateway reads one file at a time. */
let lastUpload: Promise<unknown> = Promise.resolve();

function upload({ name, bytes, zone }: Draft, tag?: string): Promise<Response> {
  const path = withQuery('v1/sales/import', { zone, dry_run: String(tag === undefined) });
  const type = /\.json$/i.test(name) ? 'application/json' : 'text/csv';
  const headers = { 'Content-Type': type, ...(tag !== undefined && { 'If-Match': tag }) };
  const answer = lastUpload.then(() => send('POST', path, { body: bytes, headers, timeoutMs: TIMEOUT_MS }));
  lastUpload = answer.catch(() => {});
  return answer;
}

async function preview({ name, bytes }: Pick<Draft, 'name' | 'bytes'>): Promise<void> {
  const own: Draft = { name, bytes, zone };
  draft = own;
  update();
  try {
    const response = await upload(own);
    own.preview = { ...(await response.json()), tag: response.headers.get('ETag') ?? '' };
  } catch (error) {
    const problems = error instanceof Refused ? error.problem.problems : undefined;
    own.problems = problems?.map(({ line, message }) => `Line ${line}: ${message}`);
    own.failure = problems ? 'Nothing can be imported until these are put right.' : whyNot(error);
  }
  update();
}

async function choose({ target }: Event): Promise<void> {
  const input = target as HTMLInputElement;
  const [file] = input.files ?? [];
  if (!file) return;
  draft = undefined;
  const bytes = file.size > MAX_BYTES ? undefined : await file.arrayBuffer().catch(() => undefined);
  // Otherwise the same file could not be chosen again, once it has been put right.
  input.value = '';
  if (bytes) await preview({ name: file.name, bytes });
  else update({ notice: { text: `${file.name} cannot be read, or is larger than 64MB.`, failed: true } });
}

async function apply(own: Draft, tag: string): Promise<Notice> {
  update({ progress: `Importing ${own.name}…` });
  try {
    const { added, changed }: ImportChanges = await (await upload(own, tag)).json();
    if (draft === own) draft = undefined;
    return { text: `Added ${plural(added.length, 'sale')}, and changed ${count(changed.length)}.`, failed: false };
  } catch (error) {
    if (draft === own) void preview(own);
    return { text: `${whyNot(error, NO_ANSWER)} The preview shows what the file would do now.`, failed: true };
  }
}

function chooseZone(chosen: string): void {
  zone = chosen;
  if (draft) void preview(draft);
}

export function importView(): TemplateResult {
  if (!may('admin')) return panel('import', 'Import sales', hint('Importing needs the role admin.'));
  const zones = [['', 'Each time names its zone'], ...ZONES.map((name) => [name, `Times are in ${name}`])];
  const body = html`
    ${hint('A spreadsheet saved as CSV, with the columns name, sku and stock, and any other keys of a sale. Nothing changes until you have seen the preview. Sales that the file leaves out stay as they are.')}
    <div class="toolbar">
      <input type="file" aria-label="File of sales" accept=".csv,.tsv,.txt,.json" @change=${choose}>
      ${choice('Time zone', zones, zone, chooseZone)}
    </div>
    <div aria-live="polite">${draft && outcome(draft)}</div>`;
  return panel('import', 'Import sales', body);
}

function outcome(own: Draft): TemplateResult {
  const { name, preview, failure, problems = [] } = own;
  const title = html`<h3>Preview of ${name}</h3>`;
  if (failure) return html`${title}${warning(failure)}${lines('Problems', problems)}`;
  if (!preview) return html`${title}${hint('Checking the file…')}`;
  const { added, added_with, changed, unchanged, notes, tag } = preview;
  const sales = added.length + changed.length;
  const action = isUnderWay(TASK) ? undefined : { name: TASK, run: () => apply(own, tag) };
  const changes = changed.map(({ name, changes }) => `${name}: ${changes.join(', ')}`);
  const additions = added.map((name, at) => (added_with[at] ? `${name}: ${added_with[at].keys.join(', ')}` : name));
  return html`
    ${title}
    <div class="toolbar">
      <b>${count(added.length)} to add, ${count(changed.length)} to change, ${count(unchanged)} unchanged</b>
      <span class="end">${sales > 0 ? button(`Import ${plural(sales, 'sale')}`, `from ${name}`, action) : nothing}</span>
    </div>
    ${lines('Notes', notes)}${lines('To change', changes)}${lines('To add', additions)}`;
}

function lines(title: string, all: readonly string[]): unknown {
  if (all.length === 0) return nothing;
  const amount = all.length > MAX_LINES ? `the first ${MAX_LINES} of ${count(all.length)}` : count(all.length);
  return html`
    <h3>${title} <span>${amount}</span></h3>
    <div class="scrolls" tabindex="0" role="group" aria-label=${title}>
      <ul class="lines">${all.slice(0, MAX_LINES).map((line) => html`<li><code>${line}</code></li>`)}</ul>
    </div>`;
}
