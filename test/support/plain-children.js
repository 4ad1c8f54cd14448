// tap adds its loader to every process that a test starts, whatever environment the test gives it. That doubles a
// gateway's start-up time, takes a thread id, and writes files.
import processOnSpawn from 'process-on-spawn';

processOnSpawn.removeAllListeners();
delete process.env.NODE_OPTIONS;
