export { startKafka } from './kafka.js';
export { startRabbit } from './rabbitmq.js';
