// Runs scripts as Redis does: on Lua 5.1, with `redis` and `cjson`. It uses Lua's C API, which is named as in its manual.
import { createHash } from 'node:crypto';
import wasmoon from 'wasmoon-lua5.1';

const { module: wasm } = await wasmoon.LuaApi.initialize();
const { LUA_GLOBALSINDEX: GLOBALS, LUA_REGISTRYINDEX: REGISTRY } = wasmoon;
const [BOOLEAN, NUMBER, STRING, TABLE] = [1, 3, 4, 5];

const LIBRARY = `
local command = redis_command
redis = { pcall = command }
function redis.call(...)
  local reply = command(...)
  if type(reply) == 'table' and reply.err then error(reply.err, 0) end
  return reply
end
function redis.error_reply(message) return { err = message } end
function redis.status_reply(message) return { ok = message } end
cjson = { encode = cjson_encode, decode = cjson_decode, null = cjson_null }
KEYS, ARGV = {}, {}
setmetatable(_G, {
  __index = function(_, name) error("Script attempted to access nonexistent global variable '" .. name .. "'", 2) end,
  __newindex = function() error('Attempt to modify a readonly table', 2) end,
})`;

const L = wasm._luaL_newstate();
const lengthPointer = wasm._malloc(4);
const scratch = { pointer: 0, size: 0 };
/** References to compiled scripts, by their SHA-1. */
const compiled = new Map();
/** Runs the commands of the script that is under way. */
let runCommand;
let heap = Buffer.alloc(0);

/** A view ends when the memory grows. */
function memory() {
  if (heap.length === 0) heap = Buffer.from(wasm.HEAPU8.buffer);
  return heap;
}

/** Copies the text to `scratch`, and returns its length in bytes. */
function writeText(text) {
  if (text.length * 3 >= scratch.size) {
    scratch.size = text.length * 6 + 1;
    scratch.pointer = wasm._realloc(scratch.pointer, scratch.size);
  }
  return memory().write(text, scratch.pointer, scratch.size);
}

function pushText(text) {
  const length = writeText(text);
  wasm._lua_pushlstring(L, scratch.pointer, length);
}

function textAt(index) {
  const pointer = wasm._lua_tolstring(L, index, lengthPointer);
  return memory().toString('utf8', pointer, pointer + wasm.HEAPU32[lengthPointer / 4]);
}

/** JSON's null is `cjson.null`, and the null of a reply is false. */
function push(value, isReply) {
  if (typeof value === 'string') pushText(value);
  else if (typeof value === 'number') wasm._lua_pushnumber(L, value);
  else if (value === null && !isReply) wasm._lua_pushlightuserdata(L, 0);
  else if (value === null || typeof value === 'boolean') wasm._lua_pushboolean(L, value ? 1 : 0);
  else if (Array.isArray(value)) pushList(value, isReply);
  else pushRecord(value, isReply);
}

function pushList(items, isReply) {
  wasm._lua_checkstack(L, 3);
  wasm._lua_createtable(L, items.length, 0);
  for (let index = 0; index < items.length; index++) {
    push(items[index], isReply);
    wasm._lua_rawseti(L, -2, index + 1);
  }
}

function pushRecord(record, isReply) {
  const names = Object.keys(record);
  wasm._lua_checkstack(L, 3);
  wasm._lua_createtable(L, 0, names.length);
  for (const name of names) {
    pushText(name);
    push(record[name], isReply);
    wasm._lua_rawset(L, -3);
  }
}

/** The value on top of the stack, as cjson sees it: numbers keep 14 digits, and an empty table is an object. */
function topAsJson() {
  const type = wasm._lua_type(L, -1);
  if (type === STRING) return textAt(-1);
  if (type === BOOLEAN) return wasm._lua_toboolean(L, -1) !== 0;
  if (type === NUMBER) {
    const number = wasm._lua_tonumber(L, -1);
    if (!Number.isFinite(number)) throw new SyntaxError('Cannot serialise number: must not be NaN or Inf');
    return Number.isInteger(number) && Math.abs(number) < 1e14 ? number : Number(number.toPrecision(14));
  }
  if (type !== TABLE) return null;
  const [list, entries] = [[], []];
  wasm._lua_checkstack(L, 3);
  for (wasm._lua_pushnil(L); wasm._lua_next(L, -2) !== 0; wasm._lua_settop(L, -2)) {
    if (wasm._lua_type(L, -2) === NUMBER) list[wasm._lua_tonumber(L, -2) - 1] = topAsJson();
    else entries.push([textAt(-2), topAsJson()]);
  }
  if (list.length > 0 && entries.length === 0) return list;
  return Object.fromEntries([...list.map((item, index) => [index + 1, item]).filter(Boolean), ...entries]);
}

function asReply(value) {
  if (typeof value === 'number') return Math.trunc(value);
  if (typeof value === 'boolean') return value ? 1 : null;
  if (Array.isArray(value)) return value.map(asReply);
  return value === null || typeof value === 'string' || value.err || value.ok ? value : [];
}

function wordAt(index) {
  const type = wasm._lua_type(L, index);
  if (type === NUMBER) return String(wasm._lua_tonumber(L, index)).replace('Infinity', 'inf');
  if (type !== STRING) throw new SyntaxError('ERR Lua redis lib command arguments must be strings or integers');
  return textAt(index);
}

function setGlobal(name, pushValue) {
  pushText(name);
  pushValue();
  wasm._lua_rawset(L, GLOBALS);
}

/** A SyntaxError is the script's own error. Any other is the simulation's, and no `pcall` may hide it. */
function defineFunction(name, pushResult) {
  function call() {
    try {
      pushResult();
      return 1;
    } catch (error) {
      if (!(error instanceof SyntaxError)) throw error;
      pushText(error.message);
    }
    return wasm._lua_error(L);
  }
  setGlobal(name, () => wasm._lua_pushcclosure(L, wasm.addFunction(call, 'ii'), 0));
}

function load(source) {
  const name = wasm.stringToNewUTF8('@user_script');
  const length = writeText(source);
  const failure = wasm._luaL_loadbuffer(L, scratch.pointer, length, name);
  wasm._free(name);
  if (failure) throw new Error(`a script does not compile: ${textAt(-1)}`);
}

wasm._luaL_openlibs(L);
setGlobal('cjson_null', () => push(null));
defineFunction('cjson_decode', () => push(JSON.parse(textAt(1))));
defineFunction('cjson_encode', () => pushText(JSON.stringify(topAsJson()).replaceAll('/', '\\/')));
defineFunction('redis_command', () => {
  const words = [];
  for (let index = 1, count = wasm._lua_gettop(L); index <= count; index++) words.push(wordAt(index));
  push(runCommand(words), true);
});
load(LIBRARY);
wasm._lua_call(L, 0, 0);

/** Returns the script's SHA-1. */
export function compile(source) {
  const sha = createHash('sha1').update(source).digest('hex');
  if (!compiled.has(sha)) {
    load(source.replace(/^#!/, '--'));
    compiled.set(sha, wasm._luaL_ref(L, REGISTRY));
  }
  return sha;
}

/** `command` takes a command's words, and returns its reply. */
export function runScript(sha, keys, args, command) {
  runCommand = command;
  setGlobal('KEYS', () => push(keys));
  setGlobal('ARGV', () => push(args));
  wasm._lua_rawgeti(L, REGISTRY, compiled.get(sha));
  const reply = wasm._lua_pcall(L, 0, 1, 0) === 0 ? asReply(topAsJson()) : { err: `ERR ${textAt(-1)}` };
  wasm._lua_settop(L, 0);
  return reply;
}
