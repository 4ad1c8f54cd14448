/** Decodes a form's name or value whatever its charset. The result has one character for each byte, like the input. */
export const percentDecodeBytes = (escaped: string): string =>
  escaped.replaceAll('+', ' ').replace(/%([\da-f]{2})/gi, (_, hex) => String.fromCharCode(Number.parseInt(hex, 16)));
