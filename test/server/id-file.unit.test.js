import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import t from 'tap';
import { readIdFile } from '../../dist/src/server/plugins/id-file.js';
import { scratchFolder } from '../support/scratch.js';

const file = join(scratchFolder(t), 'members.csv');

async function idsIn(content, column) {
  writeFileSync(file, content);
  return [...(await readIdFile(file, column))];
}

t.test('a list gives the same ids however it was saved', async (t) => {
  const forms = {
    'a plain list': '1001\n007\nauth0|42\n',
    'comments, repeats and empty lines': '\ufeff# members\r\n\r\n 1001 \r\n007\r\n1001\r\nauth0|42',
    'UTF-16': Buffer.from('\ufeffaccount\r\n1001\r\n007\r\nauth0|42\r\n', 'utf16le'),
    'a title and a total': 'Members;\n;\nName;Customer ID\nAnn;1001\nBob;007\n;\nCy;auth0|42\nTotal;3\n',
    "a spreadsheet's marks": 'account,name\n"1,001",Ann\n\'007,Bob\naccount,name\nauth0|42,"Cy, Jr"\n,Dee\n',
  };
  for (const [name, content] of Object.entries(forms)) t.same(await idsIn(content), ['1001', '007', 'auth0|42'], name);
  t.same(await idsIn('a\nb\nc\nd\ne\nf\nuser\ng\n'), [...'abcdef', 'user', 'g']);
});

t.test('only e-mail addresses match in any letter case', async (t) => {
  writeFileSync(file, 'Ann@Example.com\nBob\n');
  const list = await readIdFile(file);
  t.same(
    ['ann@example.COM', 'Bob', 'bob'].map((id) => list.has(id)),
    [true, true, false],
  );
});

t.test('a file that could be misread is refused at its line', async (t) => {
  await t.rejects(idsIn('id,email\n1,a@b.c\n'), /members.csv:1: the ids may be under "id" or "email"/);
  t.same(await idsIn('id,email\n1,a@b.c\n', 'E-Mail'), ['a@b.c']);
  await t.rejects(idsIn('id\n1\n', 'email'), /is a header such as: email/);
  await t.rejects(idsIn('1\n2,Bob\n'), /:2: expected one id a line/);
  await t.rejects(idsIn('id\n1\n1.23457E+15\n'), /:3: .* a spreadsheet has rounded/);
  await t.rejects(idsIn('name,id\nAnn, Jr,1\n'), /:2: the row has 3 cells/);
  await t.rejects(idsIn('Customer,\nname,id\nAnn,1\n'), /:1: "Customer" may be a title/);
  await t.rejects(idsIn(''), /the file is empty/);
  await t.rejects(readIdFile(`${file}.gone`), /there is no such file/);
});
