import { html, nothing, type TemplateResult } from 'lit-html';
import { update } from './state.js';

type Turn = [label: string, turn: (() => void) | undefined];

/** A button that leads nowhere is not `disabled`, since it would lose the keyboard's focus. */
export const pager = (place: string, ...turns: Turn[]): TemplateResult => html`
  <p class="pager">
    <small>${place}</small>
    ${turns.map(([label, turn]) => html`<button type="button" aria-disabled=${!turn} @click=${turn}>${label}</button>`)}
  </p>`;

/** The place in a list whose pages each name the next. */
export class Cursors {
  #list = '';
  #trail: string[] = [];

  /** The `after` of the present page. Another list begins at its first page. */
  in(list: string): string | undefined {
    if (list !== this.#list) [this.#list, this.#trail] = [list, []];
    return this.#trail.at(-1);
  }

  pager(next: string | null | undefined, backLabel: string, nextLabel: string): unknown {
    const trail = this.#trail;
    const to = (other: string[]) => () => {
      this.#trail = other;
      update();
    };
    if (trail.length === 0 && !next) return nothing;
    return pager(
      `Page ${trail.length + 1}`,
      [backLabel, trail.length > 0 ? to(trail.slice(0, -1)) : undefined],
      [nextLabel, next ? to([...trail, next]) : undefined],
    );
  }
}
