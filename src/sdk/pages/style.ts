import { readFileSync } from 'node:fs';

/** Red, green and blue, each from 0 to 255. */
export type Colour = readonly [number, number, number];

export const DEFAULT_COLOUR: Colour = [10, 101, 117];

/** WCAG's level AA for ordinary text. */
const MIN_CONTRAST = 4.5;

/** The backgrounds of layout.css on which the accent is hardest to read. */
const LIGHT_BACKGROUND: Colour = [0xed, 0xf2, 0xf4];
const DARK_BACKGROUND: Colour = [0x17, 0x23, 0x2c];

/** Relative luminance, as WCAG 2 defines it. */
function luminance([red, green, blue]: Colour): number {
  const linear = (byte: number) => (byte <= 10 ? byte / 255 / 12.92 : ((byte / 255 + 0.055) / 1.055) ** 2.4);
  return 0.2126 * linear(red) + 0.7152 * linear(green) + 0.0722 * linear(blue);
}

function contrast(one: Colour, other: Colour): number {
  const ratio = (luminance(one) + 0.05) / (luminance(other) + 0.05);
  return Math.max(ratio, 1 / ratio);
}

/** Mixes in as little black (0) or white (255) as makes the colour readable on the background. */
function readable(colour: Colour, background: Colour, towards: 0 | 255): string {
  for (let percent = 0; ; percent++) {
    const mix = (byte: number) => Math.round(byte + ((towards - byte) * percent) / 100);
    const mixed: Colour = [mix(colour[0]), mix(colour[1]), mix(colour[2])];
    if (contrast(mixed, background) >= MIN_CONTRAST) return `#${Buffer.from(mixed).toString('hex')}`;
  }
}

/** Reads a style sheet or a script that goes inside a page, without its indentation and its whole-line comments. */
export const readInline = (file: URL): string =>
  readFileSync(file, 'utf8').replace(/^\s*(?:\/\/.*\n|\/\*.*\*\/\n)?/gm, '');

const LAYOUT = readInline(new URL('./layout.css', import.meta.url)).replace(/\n| (?=\{)|(?<=:) /g, '');

/** The style sheet of every page, with the merchant's colour made readable in light and in dark mode. */
export const styleFor = (colour: Colour): string =>
  `:root{--on-light:${readable(colour, LIGHT_BACKGROUND, 0)};--on-dark:${readable(colour, DARK_BACKGROUND, 255)}}${LAYOUT}`;
