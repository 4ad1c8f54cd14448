// scripts/test.js has each test's processes load this first. Node 20 reads each of a gateway's 570 modules with four
// trips to its thread pool, which is an eighth of the CPU time of a start.
const fs = require('node:fs');

const { readFile } = fs.promises;
const isModule = (path) => path instanceof URL && /\.m?js$/.test(path.pathname);

fs.promises.readFile = async (path, options) =>
  isModule(path) && options === undefined ? fs.readFileSync(path) : readFile(path, options);
