import axe from 'axe-core';

/** The narrowest screen that WCAG asks for, in CSS pixels. */
export const NARROW = { viewport: { width: 320, height: 568 }, isMobile: true, hasTouch: true };

/** What axe-core finds wrong with a Playwright page as it stands, and whether it scrolls sideways. */
export async function barriersOf(page) {
  await page.evaluate(axe.source);
  return page.evaluate(async (width) => {
    const { violations } = await window.axe.run({ rules: { 'target-size': { enabled: true } } });
    const found = violations.map(({ id, nodes }) => `${id}: ${nodes.map(({ html }) => html)}`);
    return document.documentElement.scrollWidth > width ? [...found, 'it scrolls sideways'] : found;
  }, page.viewportSize().width);
}
