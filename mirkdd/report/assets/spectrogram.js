const FFT_SIZE = 4096;
const WINDOW_FRAMES = 3072;
const TILE_S = 2;
const TILE_COLUMNS = 100;
const ROWS_PER_SEMITONE = 3;
const RANGE_DB = 42;
const MAX_SPECTROGRAM_S = 120;

const HANN = Float32Array.from({ length: WINDOW_FRAMES }, (_, i) => Math.sin((Math.PI * i) / WINDOW_FRAMES) ** 2);
const COSINES = Float32Array.from({ length: FFT_SIZE / 2 }, (_, i) => Math.cos((2 * Math.PI * i) / FFT_SIZE));
const SINES = Float32Array.from({ length: FFT_SIZE / 2 }, (_, i) => Math.sin((2 * Math.PI * i) / FFT_SIZE));
const BIT_REVERSED = new Uint16Array(FFT_SIZE);
for (let i = 1; i < FFT_SIZE; i++) BIT_REVERSED[i] = (BIT_REVERSED[i >> 1] >> 1) | (i & 1 ? FFT_SIZE / 2 : 0);

/** Return the power in each bin of a radix-2 FFT of `samples`, scaled so that a sinusoid peaks at its mean square. */
function computePowerSpectrum(samples) {
  const [real, imaginary] = [new Float32Array(FFT_SIZE), new Float32Array(FFT_SIZE)];
  for (let i = 0; i < WINDOW_FRAMES; i++) real[BIT_REVERSED[i]] = samples[i] * HANN[i];
  for (let half = 1; half < FFT_SIZE; half *= 2) {
    const stride = FFT_SIZE / 2 / half;
    for (let group = 0; group < FFT_SIZE; group += 2 * half) {
      for (let a = group, b = group + half, twiddle = 0; a < group + half; a++, b++, twiddle += stride) {
        const x = real[b] * COSINES[twiddle] + imaginary[b] * SINES[twiddle];
        const y = imaginary[b] * COSINES[twiddle] - real[b] * SINES[twiddle];
        real[b] = real[a] - x;
        imaginary[b] = imaginary[a] - y;
        real[a] += x;
        imaginary[a] += y;
      }
    }
  }
  for (let i = 0; i < FFT_SIZE / 2; i++) real[i] = (8 * (real[i] ** 2 + imaginary[i] ** 2)) / WINDOW_FRAMES ** 2;
  return real.subarray(0, FFT_SIZE / 2);
}

/** The spectrogram of the audible stems on the roll's pitch axis, rendered lazily in tiles of `TILE_S` seconds. */
class Spectrogram {
  onTileReady = () => {};
  #tiles = new Map();
  #trackMask = [];
  #isRendering = false;

  constructor(audio, { start, end, tuningHz, referenceDb }) {
    Object.assign(this, { audio, start, end, referenceDb });
    const pitchToBin = (midi) => (tuningHz * 2 ** ((midi - 69) / 12) * FFT_SIZE) / audio.sampleRate;
    const getEdge = (_, row) => pitchToBin(127.5 - row / ROWS_PER_SEMITONE);
    this.binEdges = Array.from({ length: 128 * ROWS_PER_SEMITONE + 1 }, getEdge);
  }

  /** Return the rendered tiles between `from` and `to`, and start the next one. Each spans MIDI pitches 127 to 0. */
  getTiles(from, to, gains) {
    const trackMask = gains.map((gain) => Number(gain > 0));
    if (trackMask.join() !== this.#trackMask.join()) [this.#trackMask, this.#tiles] = [trackMask, new Map()];
    const readyTiles = [];
    for (let index = Math.max(Math.floor((from - this.start) / TILE_S), 0); ; index++) {
      const time = this.start + index * TILE_S;
      if (time >= Math.min(to, this.end)) return readyTiles;
      const tile = getOrCreate(this.#tiles, index, (2 * MAX_SPECTROGRAM_S) / TILE_S, () => ({}));
      if (tile.image) readyTiles.push({ image: tile.image, from: time, to: time + TILE_S });
      else if (!tile.isStarted && !this.#isRendering) this.#renderTile(tile, index);
    }
  }

  async #renderTile(tile, index) {
    const [tileFrames, trackMask] = [TILE_S * this.audio.sampleRate, this.#trackMask];
    this.#isRendering = tile.isStarted = true;
    const startFrame = index * tileFrames - WINDOW_FRAMES / 2;
    // `PreviewAudio.onError` reports the cause of a rejection.
    const tracks = await this.audio.read(startFrame, tileFrames + WINDOW_FRAMES).catch(() => null);
    if (tracks) tile.image = this.#createImage(mixTracks(tracks, trackMask), tileFrames / TILE_COLUMNS);
    this.#isRendering = false;
    this.onTileReady();
  }

  /** Return a canvas whose alpha channel encodes the level of `samples`, with `hop` frames per column. */
  #createImage(samples, hop) {
    const [width, height] = [TILE_COLUMNS, this.binEdges.length - 1];
    const pixels = new ImageData(width, height);
    for (let column = 0; column < width; column++) {
      const power = computePowerSpectrum(samples.subarray(Math.round((column + 0.5) * hop)));
      for (let row = 0; row < height; row++) {
        const db = 10 * Math.log10(getMaxPower(power, this.binEdges[row + 1], this.binEdges[row]));
        const opacity = clamp(1 + (db - this.referenceDb) / RANGE_DB, 0, 1) ** 2;
        pixels.data[4 * (row * width + column) + 3] = 255 * opacity;
      }
    }
    const canvas = createElement("canvas", { width, height });
    canvas.getContext("2d").putImageData(pixels, 0, 0);
    return canvas;
  }
}

/** Return the maximum power between the fractional bins `low` and `high`, interpolating within a single bin. */
function getMaxPower(power, low, high) {
  if (high >= power.length - 1) return 0;
  const centre = (low + high) / 2;
  const lowerBin = Math.floor(centre);
  let maxPower = power[lowerBin] + (power[lowerBin + 1] - power[lowerBin]) * (centre - lowerBin);
  for (let bin = Math.ceil(low); bin <= high; bin++) maxPower = Math.max(maxPower, power[bin]);
  return maxPower;
}
