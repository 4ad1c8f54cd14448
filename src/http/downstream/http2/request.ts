import type { ServerHttp2Stream } from 'node:http2';
import type { Exchange } from '../../../pipeline/exchange.js';
import { type Client, isBodiless } from '../../../pipeline/transport.js';
import { type ReadonlyHeaders, Refusal, type Reply } from '../../../sdk/index.js';
import { type Batched, batch } from '../../batch.js';
import { BYTES_PER_MILLISECOND, type Connection } from '../connection.js';
import { IncomingBody } from '../incoming-body.js';
import type { LaneContext } from '../lane-context.js';
import { type Http2Head, readHead, responseFields } from './head.js';

/** Without an error, Node would reset with NO_ERROR, and half an answer could pass for a whole one. */
const CUT_OFF = new Error('the stream was cut off');

/** One request and its answer. A small body is read whole before the chain starts, and any other is streamed. */
export class Http2Request implements Client, Batched {
  readonly #stream: ServerHttp2Stream;
  readonly #connection: Connection;
  readonly #context: LaneContext;
  #head: Http2Head | undefined;
  #body: IncomingBody | undefined;
  #exchange: Exchange | undefined;
  #state: 'receiving' | 'started' | 'answered' | 'left' = 'receiving';
  /** The client has sent the whole request. */
  #isComplete: boolean;
  #isBodyOpen = false;
  #bytesWritten = 0;
  /** What the last sweep saw, and for how many milliseconds the client has been behind in each direction. */
  #swept = { received: 0, flushed: -1, receiving: 0, stalled: 0 };

  constructor(stream: ServerHttp2Stream, connection: Connection, context: LaneContext) {
    this.#stream = stream;
    this.#connection = connection;
    this.#context = context;
    this.#isComplete = stream.endAfterHeaders;
  }

  get isAnswered(): boolean {
    return this.#state === 'answered';
  }

  receive(fields: readonly string[]): void {
    const { dispatcher } = this.#context;
    const { header_size, body_size } = dispatcher.context.limits;
    const head = readHead(fields, header_size);
    if (head instanceof Refusal) {
      this.send(dispatcher.refuse(head));
      return;
    }
    this.#head = head;
    if (!this.#isComplete) this.#receiveBody(head);
    if (this.#isComplete || head.expectsContinue || (head.length ?? 0) > body_size) this.#schedule();
  }

  /** Starts the chain. This waits for the round, so a stream that is reset in the same read costs nothing more. */
  work(): void {
    if (this.#state !== 'started') return;
    const { method, target, lines } = this.#head as Http2Head;
    const body = this.#body;
    const isWhole = this.#isComplete && (body?.received ?? 0) <= this.#context.dispatcher.context.limits.body_size;
    const request = { method, target, lines, body: isWhole ? body?.takeWhole() : body, version: '2' };
    this.#exchange = this.#context.admit(request, this.#connection, this);
    this.#exchange.start();
  }

  /** node:http2 gathers a connection's output itself. */
  flush(): void {}

  send({ status, headers, body }: Reply): void {
    this.start(status, headers, body.length);
    this.end(body);
  }

  start(status: number, headers: ReadonlyHeaders, length: number | undefined): void {
    const stream = this.#stream;
    if (stream.closed || stream.destroyed) return;
    const endStream = length === 0 || isBodiless(this.#head?.method ?? '', status);
    stream.respond(responseFields(status, headers, length), { endStream });
  }

  write(chunk: Buffer): boolean {
    if (!this.#stream.writable || chunk.length === 0) return true;
    this.#bytesWritten += chunk.length;
    if (this.#stream.write(chunk)) return true;
    if (this.#stream.listenerCount('drain') === 0) this.#stream.on('drain', () => this.#exchange?.onClientDrained());
    return false;
  }

  end(last: Buffer | undefined): void {
    const stream = this.#stream;
    this.#state = 'answered';
    this.#bytesWritten += last?.length ?? 0;
    if (stream.writable) stream.end(last);
    this.#body?.breakOff();
    if (this.#isComplete) return;
    // Once the answer is out, this tells the client to stop sending.
    stream.resume().close();
  }

  abort(): void {
    this.#state = 'answered';
    this.#body?.breakOff();
    this.#stream.destroy(CUT_OFF);
  }

  /** The stream has been reset or closed. The exchange must know that its client is gone before its body breaks off. */
  leave(): void {
    if (this.#state === 'answered' || this.#state === 'left') return;
    this.#state = 'left';
    if (this.#exchange) this.#exchange.onClientLeft();
    else this.#context.dispatcher.countAborted();
    if (!this.#isComplete) this.#body?.breakOff();
    // Node keeps a stream until its unread bytes have been read.
    this.#stream.resume();
  }

  /** Resets the stream if the client sends or reads too slowly, by the same rules as for an HTTP/1 connection. */
  sweep(elapsed: number, requestTime: number): void {
    const { writableLength } = this.#stream;
    const last = this.#swept;
    const received = this.#body?.received ?? 0;
    const flushed = this.#bytesWritten - writableLength;
    const isAwaited =
      this.#state === 'receiving' || (this.#isBodyOpen && !this.#isComplete && !this.#stream.isPaused());
    const extension = (received - last.received) / BYTES_PER_MILLISECOND;
    const receiving = isAwaited ? Math.max(0, last.receiving + elapsed - extension) : 0;
    const isStalled = (writableLength > 0 || this.#state === 'answered') && flushed === last.flushed;
    const stalled = isStalled ? last.stalled + elapsed : 0;
    this.#swept = { received, flushed, receiving, stalled };
    const isOverdue = receiving > requestTime || stalled >= requestTime + writableLength / BYTES_PER_MILLISECOND;
    if (isOverdue || (this.#stream.closed && this.#state !== 'answered')) this.#stream.destroy(CUT_OFF);
  }

  #schedule(): void {
    if (this.#state !== 'receiving') return;
    this.#state = 'started';
    batch.work(this);
  }

  #receiveBody({ length, expectsContinue }: Http2Head): void {
    const stream = this.#stream;
    const deliver = () => {
      // The last bytes wait for the stream's end, so that the shop never has the whole of a request that is malformed.
      if (this.#isComplete || body.received < (length ?? Infinity)) body.deliver(this.#isComplete);
      if (body.full && body.received !== length) stream.pause();
      else stream.resume();
    };
    const onOpen = () => {
      this.#isBodyOpen = true;
      if (expectsContinue && !stream.closed && !stream.headersSent) stream.additionalHeaders({ ':status': 100 });
    };
    const body = new IncomingBody(length, { onOpen, onRead: deliver });
    this.#body = body;
    stream.on('data', (chunk: Buffer) => {
      if (this.#state === 'answered' || this.#state === 'left') return;
      body.add(chunk);
      if (body.full) this.#schedule();
      deliver();
    });
    stream.on('end', () => {
      // Node also ends the body of a stream that was reset.
      if (stream.closed || body.received !== (length ?? body.received)) return;
      this.#isComplete = true;
      this.#schedule();
      deliver();
    });
  }
}
