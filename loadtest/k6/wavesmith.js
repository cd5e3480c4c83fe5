// A Wavesmith client for k6. SERVER is HOST:PORT or https://HOST:PORT, and TOKEN is optional.

import { check } from 'k6';
import encoding from 'k6/encoding';
import grpc from 'k6/net/grpc';
import { Rate } from 'k6/metrics';

const server = __ENV.SERVER || '127.0.0.1:7878';
const client = new grpc.Client();
client.load(['../../proto'], 'wavesmith/v1/compile_service.proto');
let isConnected = false;

const hits = new Rate('wavesmith_hits');

export function setting(name, otherwise) {
  return Number(__ENV[name] || otherwise);
}

// An open-loop scenario: calls start on time, however long earlier ones take.
export function arrivals(exec, rate) {
  const duration = `${setting('SECONDS', 30)}s`;
  return { executor: 'constant-arrival-rate', exec, rate, duration, preAllocatedVUs: 20, maxVUs: 200 };
}

function call(method, message, kind, digest) {
  if (!isConnected) {
    client.connect(server.replace('https://', ''), { plaintext: !server.startsWith('https://') });
    isConnected = true;
  }
  const metadata = __ENV.TOKEN ? { authorization: `Bearer ${__ENV.TOKEN}` } : {};
  if (digest) {
    const bytes = new Uint8Array(encoding.b64decode(digest));
    metadata['wavesmith-shader'] = Array.from(bytes, (b) => b.toString(16).padStart(2, '0')).join('');
  }
  const reply = client.invoke(`wavesmith.v1.CompileService/${method}`, message, { metadata, tags: { kind } });
  return check(reply, { answered: (r) => r.status === grpc.StatusOK }) ? reply.message : null;
}

// Compiles a small shader that is different for each name, and returns its digest and code.
// k6 has no BLAKE3, so this call goes without the routing header.
export function compile(name, priority = 'INTERACTIVE') {
  const source = `; ${name}
    define amdgpu_ps float @main(float %x, float %y) {
      %product = fmul float %x, %y
      %wave = call float @llvm.sin.f32(float %product)
      ret float %wave
    }`;
  const request = { source: encoding.b64encode(source), options: { gpu: 'gfx1030' }, priority: `PRIORITY_${priority}` };
  const reply = call('Compile', request, priority === 'FARM' ? 'farm' : 'miss');
  check(reply, { 'is an ELF file': (r) => r?.code.elf.startsWith('f0VMR') });
  return reply && { digest: reply.shaderDigest, elf: reply.code.elf };
}

// Asks by digest for shaders that `compile` returned, and checks that their code is the same.
export function lookUp(shaders) {
  const queries = shaders.map((shader) => ({ shaderDigest: shader.digest }));
  const reply = call('Lookup', { queries }, 'lookup', shaders[0].digest);
  reply?.answers.forEach(({ response }, index) => {
    hits.add(Boolean(response));
    if (response) {
      check(response, { 'has the same code': (r) => r.code.elf === shaders[index].elf });
    }
  });
}

export function compileGame() {
  return Array.from({ length: setting('SHADERS', 200) }, (_, index) => compile(`game ${index}`));
}

// A few shaders are far more popular than the rest.
export function popular(shaders) {
  return shaders[Math.floor(Math.pow(shaders.length + 1, Math.random())) - 1];
}

export const thresholds = { checks: ['rate==1'], wavesmith_hits: ['rate>0.9'] };
