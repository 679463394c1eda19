const MIN_LATENCY_S = 0.06; // between scheduling the first block and its start
const LOOKAHEAD_S = 3; // the duration of audio that is scheduled, so that a busy main thread causes no dropout
const GAIN_RAMP_S = 0.004; // the time constant of a gain change, which would otherwise click

/** Playback from one seek to the next. Blocks are scheduled contiguously on the audio clock, sample-accurately. */
class Playback {
  #blocks = [];
  #isStopped = false;

  constructor(context, stretcher, gains) {
    Object.assign(this, { context, stretcher, gains, startFrame: stretcher.frame });
    this.output = new GainNode(context);
    this.output.connect(context.destination);
    this.gainNodes = gains.map((gain) => new GainNode(context, { gain }));
    for (const node of this.gainNodes) node.connect(this.output);
  }

  /** The current frame of the recording. It ignores `outputLatency`, because reading that can freeze Firefox. */
  get frame() {
    const now = this.context.currentTime * this.context.sampleRate;
    const block = this.#blocks.findLast(({ clockFrame }) => clockFrame <= now);
    if (!block) return this.startFrame;
    return block.startFrame + Math.min(now - block.clockFrame, block.length) * this.stretcher.speed;
  }

  setGains(gains) {
    this.gains = gains;
    const { currentTime } = this.context;
    this.gainNodes.forEach(({ gain }, track) => gain.setTargetAtTime(gains[track], currentTime, GAIN_RAMP_S));
  }

  /** Play until `stop` or the end of the recording. The `previous` playback continues until this one starts. */
  async run(previous) {
    const { context } = this;
    const { sampleRate } = context;
    let clockFrame = 0;
    try {
      for (let block; (block = await this.stretcher.readBlock(this.gains)) && !this.#isStopped; ) {
        const isLate = clockFrame / sampleRate < context.currentTime + MIN_LATENCY_S / 4;
        if (isLate) clockFrame = Math.ceil((context.currentTime + MIN_LATENCY_S) * sampleRate);
        previous?.stop(clockFrame / sampleRate);
        previous = null;
        clockFrame += this.#scheduleBlock(block, clockFrame);
        await this.#waitUntil(clockFrame / sampleRate - LOOKAHEAD_S);
      }
    } finally {
      previous?.stop();
    }
    await this.#waitUntil(clockFrame / sampleRate);
  }

  stop(time = this.context.currentTime) {
    this.#isStopped = true;
    this.output.gain.setTargetAtTime(0, time, GAIN_RAMP_S);
    this.output.gain.setValueAtTime(0, time + 10 * GAIN_RAMP_S);
    setTimeout(() => this.output.disconnect(), 1000 * LOOKAHEAD_S);
  }

  /** Schedule a block at `clockFrame` of the audio clock, and return its length in frames. */
  #scheduleBlock({ startFrame, tracks }, clockFrame) {
    const { sampleRate, currentTime } = this.context;
    const { length } = tracks[0];
    tracks.forEach((samples, track) => {
      const buffer = new AudioBuffer({ length, sampleRate });
      buffer.copyToChannel(samples, 0);
      const source = new AudioBufferSourceNode(this.context, { buffer });
      source.connect(this.gainNodes[track]);
      source.start(clockFrame / sampleRate);
    });
    this.#blocks = this.#blocks.filter((block) => block.clockFrame > (currentTime - LOOKAHEAD_S) * sampleRate);
    this.#blocks.push({ startFrame, clockFrame, length });
    return length;
  }

  async #waitUntil(time) {
    while (!this.#isStopped && this.context.currentTime < time) await new Promise((resolve) => setTimeout(resolve, 50));
  }
}
