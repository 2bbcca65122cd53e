// The Node side of run.sh: a server for the app's sinks, and a client of its sources.
const assert = require('node:assert');
const net = require('node:net');
const grpc = require('@grpc/grpc-js');
const loader = require('@grpc/proto-loader');

const protos = ['post.proto', '../../internal/connector/service/eventservice.proto'];
const { post, eventservice } = grpc.loadPackageDefinition(loader.loadSync(protos, { longs: Number, defaults: true }));

function serve() {
  const logging = (line) => (call, done) => call.on('data', (m) => console.log(line(m))).on('end', () => done(null, {}));
  const server = new grpc.Server();
  server.addService(eventservice.EventService.service, { consume: logging((e) => `consume ${e.payload} ${e.headers['idempotency-key']}`) });
  server.addService(post.Counter.service, {
    Drop: logging((parcel) => `Drop ${parcel.name}`),
    Quote: ({ request }, done) => done(null, { name: request.name, cents: 5 * request.grams }),
  });
  server.bindAsync('127.0.0.1:0', grpc.ServerCredentials.createInsecure(), (error, port) => {
    assert.ifError(error);
    console.log(`127.0.0.1:${port}`);
  });
}

// stream sends the messages on one call, and gives its error or null.
function stream(open, messages) {
  return new Promise((resolve) => {
    const call = open(resolve);
    messages.forEach((m) => call.write(m));
    call.end();
  });
}

async function call() {
  const plain = grpc.credentials.createInsecure();
  const events = new eventservice.EventService(process.env.GRAINMILL_SERVER, plain);
  const counter = new post.Counter(process.env.SOURCE_ADDR, plain);
  const parcels = Array.from({ length: 1000 }, (_, i) => ({ name: `n${i % 10}`, grams: i }));

  const payloads = parcels.map((event) => JSON.stringify({ event }));
  payloads.splice(500, 0, 'not JSON');
  const error = await stream((done) => events.consume(done), payloads.map((payload) => ({ payload, headers: { 'stream.id': 'parcels' } })));
  assert.equal(error.code, grpc.status.INVALID_ARGUMENT);
  assert.match(error.details, /1 of 1001/);

  assert.ifError(await stream((done) => counter.Drop(done), parcels));
  const price = await new Promise((resolve, reject) => counter.Quote({ name: 'é', grams: 21 }, (e, r) => (e ? reject(e) : resolve(r))));
  assert.deepEqual(price, { name: 'é', cents: 42 });
  events.close();
  counter.close();
  console.log('passed');
}

function freePort() {
  const server = net.createServer().listen(0, '127.0.0.1', () => {
    console.log(`127.0.0.1:${server.address().port}`);
    server.close();
  });
}

({ serve, call, 'free-port': freePort })[process.argv[2]]();
