import { fork } from 'node:child_process';

/** A round makes much garbage that lives briefly. */
const NODE_FLAGS = ['--max-semi-space-size=64', '--single-threaded-gc'];

/** Starts a process for rounds, which it plays one at a time. `without` names a safeguard to leave out. */
export async function startJob(without) {
  const child = fork(new URL('./job.js', import.meta.url), without ? [without] : [], { execArgv: NODE_FLAGS });
  const nextMessage = () =>
    new Promise((resolve, reject) => {
      const onExit = () => reject(new Error('a process of the simulation has ended'));
      child.once('exit', onExit).once('message', (message) => {
        child.off('exit', onExit);
        resolve(message);
      });
    });
  await nextMessage();
  return {
    play(round) {
      child.send(round);
      return nextMessage();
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
