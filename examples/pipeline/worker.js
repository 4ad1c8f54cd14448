// An order worker: it writes each order from RabbitMQ to PostgreSQL, and reports back to Sluice.
// It can be killed at any point, and any number of copies can run.
import { connect } from 'amqplib';
import pg from 'pg';

const database = new pg.Pool({ connectionString: process.env.DATABASE_URL });
await database.query(`
  create table if not exists orders (
    number serial primary key,
    message_id text not null unique,
    customer text not null,
    sku text not null,
    quantity integer not null,
    address text not null
  )`);

// Sluice declares nothing on the broker, so its consumer does.
const connection = await connect(process.env.AMQP_URL);
const channel = await connection.createConfirmChannel();
await channel.assertExchange('shop', 'topic');
await channel.assertQueue('shop.orders');
await channel.assertQueue('shop.reports');
await channel.bindQueue('shop.orders', 'shop', 'order');

/** The body is whatever the buyer sent. */
function addressIn({ body }) {
  try {
    const { address } = JSON.parse(body);
    return typeof address === 'string' && /^\P{Cc}{1,200}$/u.test(address) ? address : undefined;
  } catch {
    return undefined;
  }
}

/** An order may come twice. It then gets the same report, and no second row. */
async function place(order) {
  const { id, claims, headers } = order;
  const address = addressIn(order);
  if (!address) return { id, result: 'failure', answer: { status: 422, json: { error: 'An address is needed.' } } };

  await database.query(
    `insert into orders (message_id, customer, sku, quantity, address) values ($1, $2, $3, $4, $5)
     on conflict (message_id) do nothing`,
    [id, headers['x-customer'], claims[0].sku, claims[0].quantity, address],
  );
  const [{ number }] = (await database.query('select number from orders where message_id = $1', [id])).rows;
  return { id, result: 'success', order: number, answer: { status: 201, json: { order: number } } };
}

// The worker sets its own pace: ten orders at a time. An error ends the process, and RabbitMQ keeps those orders.
await channel.prefetch(10);
await channel.consume('shop.orders', async (message) => {
  const report = await place(JSON.parse(message.content));
  channel.sendToQueue(message.properties.replyTo, Buffer.from(JSON.stringify(report)), { persistent: true });
  // The order is acknowledged only once the broker has its report.
  await channel.waitForConfirms();
  channel.ack(message);
});
console.log('ready');
