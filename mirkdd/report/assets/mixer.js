const MIN_LOOP_S = 0.1;

/** The transport and the gain of each stem. Times are in seconds from the start of the recording's file. */
class Mixer {
  onChange = () => {};
  /** Null, or [start, end]. The playhead is always before the end, so a loop that is set is in effect. */
  loop = null;
  #time;
  #context = null;
  #playback = null;

  /** The initial state matches the practice track: `speed`, and the players of `--without` muted or attenuated. */
  constructor(audio, { stems, start, end, speed, selectionOption, downDb }) {
    Object.assign(this, { audio, start, end, speed });
    this.#time = start;
    this.tracks = stems.map((stem) => {
      const isExcluded = selectionOption === "--without" && stem !== stems.at(-1);
      const gain = isExcluded && downDb ? 10 ** (-downDb / 20) : 1;
      return { ...stem, gain, isSoloed: false, isMuted: isExcluded && !downDb };
    });
  }

  get isPlaying() {
    return this.#playback !== null;
  }

  get time() {
    if (!this.isPlaying) return this.#time;
    const time = this.start + this.#playback.frame / this.audio.sampleRate;
    return this.#isPastLoop(time) ? this.loop[0] : time;
  }

  /** The effective gain of each track, after solo and mute. */
  get gains() {
    const hasSolo = this.tracks.some(({ isSoloed }) => isSoloed);
    return this.tracks.map(({ isSoloed, isMuted, gain }) => ((hasSolo ? isSoloed : !isMuted) ? gain : 0));
  }

  /** Set a track's `isSoloed`, `isMuted` or `gain` without interrupting playback. */
  updateTrack(track, values) {
    Object.assign(track, values);
    this.#playback?.setGains(this.gains);
    this.onChange();
  }

  setSpeed(speed) {
    this.speed = speed;
    this.seek(this.time);
  }

  /** Loop `range`, limited to the recording and extended to `MIN_LOOP_S`, or clear the loop if `range` is null. */
  setLoop(range) {
    const { time, start, end } = this;
    const loopStart = range && Math.max(Math.min(range[0], end - MIN_LOOP_S), start);
    this.loop = range && [loopStart, clamp(range[1], loopStart + MIN_LOOP_S, end)];
    this.seek(range && (time < loopStart || this.#isPastLoop(time)) ? loopStart : time);
  }

  /** Move the playhead. Seeking beyond the end of the loop clears the loop. */
  seek(time) {
    if (this.isPlaying) return this.play(time);
    this.#setTime(time);
    this.onChange();
  }

  play(time = this.loop || this.time < this.end - 0.05 ? this.time : this.start) {
    this.#setTime(time);
    this.#context ??= new AudioContext({ sampleRate: this.audio.sampleRate, latencyHint: "balanced" });
    this.#context.resume();
    const loopFrames = this.loop?.map((boundary) => this.#toFrame(boundary));
    const stretcher = new TimeStretcher(this.audio, this.#toFrame(time), this.speed, loopFrames);
    const [previous, playback] = [this.#playback, new Playback(this.#context, stretcher, this.gains)];
    this.#playback = playback;
    const finish = (endTime) => this.#playback === playback && this.pause(endTime);
    // `PreviewAudio.onError` has already reported the cause of a rejection.
    playback.run(previous).then(() => finish(this.end), () => finish());
    this.onChange();
  }

  pause(time = this.time) {
    this.#playback?.stop();
    this.#playback = null;
    this.seek(time);
  }

  #setTime(time) {
    this.#time = clamp(time, this.start, this.end);
    if (this.#isPastLoop(time)) this.loop = null;
  }

  #isPastLoop(time) {
    return this.loop !== null && this.#toFrame(time) >= this.#toFrame(this.loop[1]);
  }

  #toFrame(time) {
    return clamp(Math.round((time - this.start) * this.audio.sampleRate), 0, this.audio.frameCount);
  }
}
