// Draws the figures of `npm run bench -- --json FILE`: Sluice's CPU against its peer's, for each kind of work.
import { readFileSync, writeFileSync } from 'node:fs';
import { Command } from 'commander';

const command = new Command('node bench/chart.js')
  .argument('<figures>', 'the JSON file')
  .argument('[chart]', 'where to write the SVG', 'docs/performance.svg')
  .parse();
const [figuresFile, chartFile] = command.processedArgs;

const [WIDTH, MARGIN, LEFT, RIGHT, TOP, ROW, BAR] = [920, 20, 350, 820, 112, 46, 18];
const [INK, GREY, GRID, MET, MISSED, UNTARGETED] = ['#1f2328', '#59636e', '#d8dee4', '#2f6fb5', '#d9730d', '#8c959f'];

const { cpu, node, runs, seconds, scenarios } = JSON.parse(readFileSync(figuresFile, 'utf8'));
const rows = Object.values(scenarios).filter(({ contenders }) => contenders.length > 1);
const ratios = rows.flatMap(({ required = 0, stretch = 0, contenders }) => [required, stretch, contenders[1].ratio]);
const largest = Math.ceil(Math.max(1, ...ratios) * 2) / 2;
const bottom = TOP + rows.length * ROW;
const xOf = (ratio) => Math.round(LEFT + ((RIGHT - LEFT) * ratio) / largest);

const escaped = (words) => words.replace(/[&<>]/g, (sign) => `&#${sign.charCodeAt(0)};`);
const text = (x, y, words, style = '') => `<text x="${x}" y="${y}" ${style}>${escaped(words)}</text>`;
const note = (x, y, words, style = '') => text(x, y, words, `font-size="12" fill="${GREY}" ${style}`);
const box = (x, y, width, height, fill) =>
  `<rect x="${x}" y="${y}" width="${width}" height="${height}" fill="${fill}"/>`;
const requiredMark = (x, y) => box(x - 1.5, y - 14, 3, 28, INK);
const stretchMark = (x, y) =>
  `<path d="M${x} ${y - 6}l6 6l-6 6l-6 -6z" fill="#fff" stroke="${INK}" stroke-width="1.5"/>`;

function gridLine(ratio) {
  const label = ratio === 1 ? '1 × (the peer)' : `${ratio} ×`;
  return [
    box(xOf(ratio) - 0.5, TOP, 1, bottom - TOP, ratio === 1 ? GREY : GRID),
    note(xOf(ratio), bottom + 18, label, 'text-anchor="middle"'),
  ];
}

function row({ title, required, stretch, contenders: [own, peer] }, index) {
  const y = TOP + (index + 0.5) * ROW;
  const colour = required === undefined ? UNTARGETED : peer.ratio <= required ? MET : MISSED;
  return [
    text(MARGIN, y - 2, title),
    note(MARGIN, y + 14, `${own.cpu.toFixed(1)} µs; ${peer.name}: ${peer.cpu.toFixed(1)} µs`),
    box(LEFT, y - BAR / 2, xOf(peer.ratio) - LEFT, BAR, colour),
    required ? requiredMark(xOf(required), y) : [],
    stretch ? stretchMark(xOf(stretch), y) : [],
    text(WIDTH - MARGIN, y + 5, `${peer.ratio.toFixed(2)} ×`, 'text-anchor="end" font-weight="bold"'),
  ];
}

const swatch = (colour) => (x, y) => box(x - 7, y - 7, 14, 14, colour);
const legend = [
  [requiredMark, 'Required target'],
  [stretchMark, 'Stretch target'],
  [swatch(MET), 'Required: met'],
  [swatch(MISSED), 'Required: missed'],
  [swatch(UNTARGETED), 'None required'],
].map(([mark, words], index) => [mark(MARGIN + 7 + index * 150, 84), note(MARGIN + 22 + index * 150, 88, words)]);

const heading = "Sluice's CPU for each request, in multiples of its peer's (shorter is better)";
const height = bottom + 36;
const parts = [
  `<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 ${WIDTH} ${height}" width="${WIDTH}" height="${height}" role="img" font-family="Helvetica, Arial, sans-serif" font-size="14" fill="${INK}">`,
  `<title>${escaped(heading)}</title>`,
  box(0, 0, WIDTH, height, '#fff'),
  text(MARGIN, 32, heading, 'font-size="17" font-weight="bold"'),
  note(MARGIN, 52, `${cpu}, Node ${node}; medians of ${runs} interleaved runs of ${seconds} s, on one core`),
  legend,
  Array.from({ length: largest * 2 + 1 }, (_, step) => gridLine(step / 2)),
  rows.map(row),
  '</svg>\n',
];
writeFileSync(chartFile, parts.flat(Infinity).join('\n'));
