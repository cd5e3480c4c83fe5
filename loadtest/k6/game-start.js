// Players start a game, and each asks for all of its shaders in one batch.
//   k6 run -e SERVER=127.0.0.1:7878 -e RATE=20 loadtest/k6/game-start.js

import { arrivals, compileGame, lookUp, setting, thresholds } from './wavesmith.js';

export const options = { scenarios: { starts: arrivals('start', setting('RATE', 10)) }, thresholds };

export const setup = compileGame;

export function start(shaders) {
  lookUp(shaders);
}
