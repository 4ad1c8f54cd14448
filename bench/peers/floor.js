// The least that Node can do: fixed bytes for each read, with no parsing.
import { createServer } from 'node:net';

const body = '{"title":"Sold out.","status":409,"reason":"sold_out"}';
const answer = Buffer.from(`HTTP/1.1 409 Conflict\r\nContent-Length: ${body.length}\r\n\r\n${body}`);

createServer({ noDelay: true }, (socket) => {
  socket.on('error', () => {}).on('data', () => socket.write(answer));
}).listen(Number(process.argv[2]), '127.0.0.1');
