import { randomBytes } from 'node:crypto';
import { BASIC_COMMANDS } from './basic-commands.js';
import { Keyspace, unsupported } from './keyspace.js';
import { compile, runScript } from './lua.js';
import { decodeCommands, encodeReply, OK } from './resp.js';
import { SORTED_SET_COMMANDS } from './sorted-set-commands.js';
import { STREAM_COMMANDS } from './stream-commands.js';

const DATA_COMMANDS = { ...BASIC_COMMANDS, ...SORTED_SET_COMMANDS, ...STREAM_COMMANDS };

/** One Redis server. It serves sockets, which are simulated ones in a round and real ones in the contract tests. */
export class RedisServer {
  runId = randomBytes(20).toString('hex');
  /** Each is `{ socket, channels, commands, isBlocked }`. */
  #clients = new Set();
  #scripts = new Set();
  #isPaused = false;
  #options;

  /** `replicas` says how many have every write. `onCommand` is told of each client's command, its reply and its socket. */
  constructor({ now = Date.now, replicas = () => 0, onCommand = () => {} } = {}) {
    this.data = new Keyspace(now);
    this.#options = { replicas, onCommand };
  }

  accept(socket) {
    const client = { socket, channels: new Set(), commands: [], isBlocked: false };
    let unread = Buffer.alloc(0);
    this.#clients.add(client);
    socket.on('data', (bytes) => {
      const { commands, rest } = decodeCommands(unread.length > 0 ? Buffer.concat([unread, bytes]) : bytes);
      unread = rest;
      client.commands.push(...commands);
      this.#serve(client);
    });
    socket.on('error', () => {}).on('close', () => this.#clients.delete(client));
  }

  disconnect(isChosen = () => true) {
    for (const { socket } of this.#clients) if (isChosen(socket)) socket.destroy();
  }

  /** Ends the connections, and forgets all but the keys. */
  restart() {
    this.disconnect();
    this.#scripts.clear();
    this.runId = randomBytes(20).toString('hex');
  }

  #serve(client) {
    while (client.commands.length > 0 && !client.isBlocked && !client.socket.destroyed && !this.#isPaused) {
      const words = client.commands.shift();
      const reply = this.#run(words, client);
      this.#options.onCommand(words, reply, client.socket);
      if (reply !== undefined) client.socket.write(encodeReply(reply));
    }
  }

  /** Undefined if the command sends its own reply. */
  #run([word, ...args], client) {
    const name = word.toUpperCase();
    if (name in DATA_COMMANDS) return DATA_COMMANDS[name](this.data, ...args);
    if (name in this.#commands) return this.#commands[name](client, ...args);
    throw unsupported(`the command ${name}`);
  }

  #commands = {
    PING: () => ({ ok: 'PONG' }),
    INFO: () =>
      `redis_version:7.0.15\r\nrun_id:${this.runId}\r\nloading:0\r\nrole:master\r\nconnected_slaves:1\r\n` +
      'maxmemory_policy:noeviction\r\naof_enabled:1\r\n',
    CLIENT: (_client, action, milliseconds) => {
      if (action.toUpperCase() === 'PAUSE') this.#pause(Number(milliseconds));
      else if (action.toUpperCase() !== 'SETINFO') throw unsupported(`CLIENT ${action}`);
      return OK;
    },
    EVAL: (client, source, ...args) => {
      const sha = compile(source);
      this.#scripts.add(sha);
      return this.#commands.EVALSHA(client, sha, ...args);
    },
    EVALSHA: (client, sha, count, ...args) => {
      if (!this.#scripts.has(sha)) return { err: 'NOSCRIPT No matching script. Please use EVAL.' };
      return runScript(sha, args.slice(0, count), args.slice(count), (words) => this.#run(words, client));
    },
    /** As a sentinel, it knows of no others, and names the one address that every master has. */
    SENTINEL: (_client, question) => (question === 'sentinels' ? [] : ['redis', '6379']),
    SUBSCRIBE: ({ socket, channels }, ...names) => {
      for (const name of names) socket.write(encodeReply(['subscribe', name, channels.add(name).size]));
    },
    PUBLISH: (_client, channel, message) => {
      const listeners = [...this.#clients].filter(({ channels }) => channels.has(channel));
      for (const { socket } of listeners) socket.write(encodeReply(['message', channel, message]));
      return listeners.length;
    },
    WAIT: (client, wanted, milliseconds) => {
      const replicas = this.#options.replicas();
      if (replicas >= Number(wanted)) return replicas;
      client.isBlocked = true;
      setTimeout(() => {
        client.isBlocked = false;
        client.socket.write(encodeReply(replicas));
        this.#serve(client);
      }, Number(milliseconds));
    },
  };

  #pause(milliseconds) {
    this.#isPaused = true;
    setTimeout(() => {
      this.#isPaused = false;
      for (const client of this.#clients) this.#serve(client);
    }, milliseconds);
  }
}
