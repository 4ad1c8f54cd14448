import { fork } from 'node:child_process';

/** A round makes much garbage that lives briefly. */
const NODE_FLAGS = ['--max-semi-space-size=64', '--single-threaded-gc'];

/** A round takes seconds, unless the code loops without letting virtual time pass. */
const MAX_REAL_MS = 150_000;

/** Starts a process for rounds, which it plays one at a time. `without` names a safeguard to leave out. */
export async function startJob(without) {
  const child = fork(new URL('./job.js', import.meta.url), without ? [without] : [], { execArgv: NODE_FLAGS });
  const nextMessage = (awaited) =>
    new Promise((resolve, reject) => {
      const timer = setTimeout(() => child.kill('SIGKILL'), MAX_REAL_MS);
      function onExit() {
        clearTimeout(timer);
        reject(new Error(`the simulation has crashed or hung in ${awaited}`));
      }
      child.once('exit', onExit).once('message', (message) => {
        clearTimeout(timer);
        child.off('exit', onExit);
        resolve(message);
      });
    });
  await nextMessage('its start');
  return {
    play(round) {
      child.send(round);
      return nextMessage(`seed ${round.seed}`);
    },
    close: () => child.connected && child.disconnect(),
  };
}

/** Plays the rounds that `nextRound` gives, in `jobs` processes, until it gives none. */
export function playRounds({ jobs, without }, nextRound, onResult) {
  async function work() {
    const job = await startJob(without);
    for (let round = nextRound(); round; round = nextRound()) onResult(await job.play(round));
    job.close();
  }
  return Promise.all(Array.from({ length: jobs }, work));
}
