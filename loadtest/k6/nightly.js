// Players look shaders up and meet new ones, while a farm job compiles without pause.
//   k6 run -e SERVER=127.0.0.1:7878 -e RATE=500 loadtest/k6/nightly.js

import { arrivals, compile, compileGame, lookUp, popular, setting, thresholds } from './wavesmith.js';

const rate = setting('RATE', 200);

export const options = {
  scenarios: {
    hits: arrivals('hit', rate),
    misses: arrivals('miss', Math.ceil(rate / 100)),
    farm: { executor: 'constant-vus', exec: 'farm', vus: 8, duration: `${setting('SECONDS', 30)}s` },
  },
  // A threshold with no condition gives its kind of call a line in the summary.
  thresholds: { ...thresholds, 'grpc_req_duration{kind:lookup}': [], 'grpc_req_duration{kind:miss}': [] },
  summaryTrendStats: ['med', 'p(99)', 'max'],
};

export const setup = compileGame;

export function hit(shaders) {
  lookUp([popular(shaders)]);
}

export function miss() {
  compile(Math.random());
}

export function farm() {
  compile(Math.random(), 'FARM');
}
