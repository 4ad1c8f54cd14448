import { createHistogram, type RecordableHistogram } from 'node:perf_hooks';
import pLimit, { type LimitFunction } from 'p-limit';
import { Pool } from 'undici';
import { describeFailure } from './error.js';
import type { PlannedMessage } from './plan.js';

const ANSWER_TIMEOUT_MS = 60_000;
const MAX_READ_BYTES = 2 ** 20;

export const STAGES = ['view', 'challenge', 'room', 'order', 'queue', 'pay'] as const;
export type Stage = (typeof STAGES)[number];

export interface CrowdAnswer {
  /** 0 if there was no answer. */
  status: number;
  /** Why the gateway refused, if it did. */
  reason?: string | undefined;
  header(name: string): string[];
  /** Empty unless it was asked for. */
  text: string;
}

const NO_ANSWER: CrowdAnswer = { status: 0, header: () => [], text: '' };

export interface StageFigures {
  stage: Stage;
  requests: number;
  p50_ms: number;
  p99_ms: number;
  max_ms: number;
  /** By reason, status, or the error's code. */
  answers: Record<string, number>;
}

/** The crowd's connections. They lead to one origin, whatever an answer may point to. */
export class CrowdClient {
  sent = 0;
  readonly #pool: Pool;
  readonly #slots: LimitFunction;
  readonly #stages = new Map<Stage, { microseconds: RecordableHistogram; answers: Record<string, number> }>();

  constructor(origin: string, concurrency: number) {
    this.#pool = new Pool(origin, { connections: concurrency, headersTimeout: 0, bodyTimeout: 0 });
    this.#slots = pLimit(concurrency);
  }

  /** Resolves when all that is waiting now has been sent. */
  turn(): Promise<void> {
    return this.#slots(() => {});
  }

  /** The time spent waiting for a connection is the sender's own, and is left out of the latency. */
  send(stage: Stage, message: PlannedMessage, read: boolean): Promise<CrowdAnswer> {
    return this.#slots(async () => {
      if (this.#pool.closed) return NO_ANSWER;
      this.sent++;
      const start = performance.now();
      try {
        const answer = await this.#exchange(message, read);
        this.#record(stage, start, answer.reason ?? String(answer.status));
        return answer;
      } catch (error) {
        const { code } = error as NodeJS.ErrnoException;
        this.#record(stage, start, typeof code === 'string' ? code : describeFailure(error));
        return NO_ANSWER;
      }
    });
  }

  /** Sends nothing more, and waits for the answers that are due. */
  async close(): Promise<void> {
    await this.#pool.close();
    while (this.#slots.activeCount > 0) await new Promise(setImmediate);
    await new Promise(setImmediate);
  }

  figures(): StageFigures[] {
    const ms = (microseconds: number) => Math.round(microseconds / 100) / 10;
    return STAGES.flatMap((stage) => {
      const { microseconds: times, answers } = this.#stages.get(stage) ?? {};
      if (!times || !answers) return [];
      const latency = { p50_ms: ms(times.percentile(50)), p99_ms: ms(times.percentile(99)), max_ms: ms(times.max) };
      return { stage, requests: times.count, ...latency, answers };
    });
  }

  async #exchange(message: PlannedMessage, read: boolean): Promise<CrowdAnswer> {
    const deadline = new AbortController();
    const timer = setTimeout(() => deadline.abort(new Error('timeout')), ANSWER_TIMEOUT_MS);
    try {
      const { statusCode: status, headers, body } = await this.#pool.request({ ...message, signal: deadline.signal });
      const chunks: Buffer[] = [];
      let size = 0;
      for await (const chunk of body as AsyncIterable<Buffer>) {
        if (read && size < MAX_READ_BYTES) chunks.push(chunk);
        size += chunk.length;
      }
      const header = (name: string) => [headers[name] ?? []].flat();
      const text = Buffer.concat(chunks).toString('utf8', 0, MAX_READ_BYTES);
      return { status, reason: header('sluice-reason')[0], header, text };
    } finally {
      clearTimeout(timer);
    }
  }

  #record(stage: Stage, start: number, result: string): void {
    const record = this.#stages.get(stage) ?? {
      microseconds: createHistogram(),
      answers: {} as Record<string, number>,
    };
    this.#stages.set(stage, record);
    record.microseconds.record(Math.ceil(1000 * (performance.now() - start)) || 1);
    record.answers[result] = (record.answers[result] ?? 0) + 1;
  }
}
