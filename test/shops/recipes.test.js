// One process for all four, since starting one takes longer than a shop's tests.
import t from 'tap';
import litemall from './litemall.js';
import opencart from './opencart.js';
import vendure from './vendure.js';
import woocommerce from './woocommerce.js';

for (const [shop, tests] of Object.entries({ opencart, woocommerce, litemall, vendure })) t.test(shop, tests);
