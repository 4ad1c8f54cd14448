import type { BrokerTarget } from '../sdk/index.js';
import type { BrokerContext } from './driver.js';
import { BrokerPublisher } from './publisher.js';

/** It loads and connects nothing until it is used. Its owner must close it. */
export const openPublisher = (target: BrokerTarget, context: BrokerContext) => new BrokerPublisher(target, context);
