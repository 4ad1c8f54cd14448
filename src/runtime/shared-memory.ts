/**
 * Named memory that all workers share. The first worker builds its routes before the others exist and so allocates
 * every block; the others are handed the blocks, ask for the same names, and find them.
 */
export class SharedMemory {
  readonly blocks: Map<string, SharedArrayBuffer>;

  constructor(blocks = new Map<string, SharedArrayBuffer>()) {
    this.blocks = blocks;
  }

  block(name: string, bytes: number): SharedArrayBuffer {
    const key = `${bytes} ${name}`;
    const block = this.blocks.get(key) ?? new SharedArrayBuffer(bytes);
    this.blocks.set(key, block);
    return block;
  }
}
