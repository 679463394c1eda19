const HOP_FRAMES = 1024;
const SEARCH_RADIUS_FRAMES = 360;
const SPLICE_FADE_FRAMES = 128;
const HOPS_PER_BLOCK = 8;

/**
 * Reads the stems from a start frame, with looping and at any speed, by waveform-similarity overlap-add (WSOLA).
 * Each hop is cross-faded with the continuation of the previous hop. At speed 1 both are the same samples, so the
 * audio is unchanged. All stems are spliced at the same frames, so they still sum to the mixture.
 */
class TimeStretcher {
  #continuation = null;

  /** `loop` is undefined, or [start frame, exclusive end frame] with the end after `frame`. */
  constructor(audio, frame, speed, loop) {
    Object.assign(this, { audio, frame, speed, loop });
  }

  /** Return the next block, as its `startFrame` and the samples of all `tracks`, or null at the end. */
  async readBlock(gains) {
    const [startFrame, endFrame] = [this.frame, this.loop?.[1] ?? this.audio.frameCount];
    const hops = [];
    while (hops.length < HOPS_PER_BLOCK && this.frame < endFrame) {
      const remainingFrames = Math.ceil((endFrame - this.frame) / this.speed);
      const length = remainingFrames < 2 * HOP_FRAMES ? remainingFrames : HOP_FRAMES;
      hops.push(await this.#readHop(length, gains));
      this.frame += length * this.speed;
    }
    if (this.loop && this.frame >= endFrame) this.frame = this.loop[0];
    if (!hops.length) return null;
    return { startFrame, tracks: gains.map((_, track) => concatenateSamples(hops.map((hop) => hop[track]))) };
  }

  async #readHop(length, gains) {
    const radius = SEARCH_RADIUS_FRAMES;
    const region = await this.audio.read(Math.round(this.frame) - radius, 2 * radius + length + HOP_FRAMES);
    const continuation = this.#continuation;
    const isStretching = continuation && this.speed !== 1;
    const start = isStretching ? findBestOffset(mixTracks(region, gains), mixTracks(continuation, gains)) : radius;
    const fadeLength = Math.min(isStretching ? HOP_FRAMES : SPLICE_FADE_FRAMES, length);
    this.#continuation = region.map((samples) => samples.subarray(start + length, start + length + HOP_FRAMES));
    return region.map((samples, track) => {
      const hop = samples.subarray(start, start + length);
      for (let i = 0; i < fadeLength; i++) hop[i] += ((continuation?.[track][i] ?? 0) - hop[i]) * (1 - i / fadeLength);
      return hop;
    });
  }
}

/** Return the offset in `samples`, up to twice the search radius, of maximum normalised correlation with `pattern`. */
function findBestOffset(samples, pattern) {
  let [bestOffset, maxCorrelation] = [SEARCH_RADIUS_FRAMES, 0];
  for (let offset = 0; offset <= 2 * SEARCH_RADIUS_FRAMES; offset++) {
    let dotProduct = 0;
    let energy = 1e-20;
    for (let i = 0; i < pattern.length; i += 3) {
      dotProduct += samples[offset + i] * pattern[i];
      energy += samples[offset + i] * samples[offset + i];
    }
    const correlation = dotProduct / Math.sqrt(energy);
    if (correlation > maxCorrelation) [bestOffset, maxCorrelation] = [offset, correlation];
  }
  return bestOffset;
}

function concatenateSamples(arrays) {
  const result = new Float32Array(arrays.reduce((sum, array) => sum + array.length, 0));
  let offset = 0;
  for (const array of arrays) {
    result.set(array, offset);
    offset += array.length;
  }
  return result;
}
