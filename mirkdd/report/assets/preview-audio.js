const MAX_CACHED_CHUNKS = 16;

/** Return the sum of `tracks`, weighted by `gains`. */
function mixTracks(tracks, gains) {
  const sum = new Float32Array(tracks[0].length);
  tracks.forEach((samples, track) => {
    const gain = gains[track];
    if (gain) for (let i = 0; i < sum.length; i++) sum[i] += gain * samples[i];
  });
  return sum;
}

/** Reads the preview audio that `preview_audio.py` writes, chunk by chunk. Frame 0 is the start of the separated range. */
class PreviewAudio {
  onError = () => {};
  #chunks = new Map();

  constructor({ preview: { directory, sampleRate, chunkFrames }, stems, start, end }) {
    Object.assign(this, { directory, sampleRate, chunkFrames, trackCount: stems.length });
    this.frameCount = Math.floor((end - start) * sampleRate);
    this.decoder = new OfflineAudioContext(1, 1, sampleRate);
  }

  /** Return `length` samples from `startFrame` for each stem, zero-padded outside the recording. */
  async read(startFrame, length) {
    const tracks = Array.from({ length: this.trackCount }, () => new Float32Array(length));
    const endFrame = Math.min(startFrame + length, this.frameCount);
    for (let frame = Math.max(startFrame, 0); frame < endFrame; ) {
      const index = Math.floor(frame / this.chunkFrames);
      const chunkStart = index * this.chunkFrames;
      const chunk = await getOrCreate(this.#chunks, index, MAX_CACHED_CHUNKS, () => this.#loadChunk(index));
      for (const [track, samples] of chunk.entries()) {
        tracks[track].set(samples.subarray(frame - chunkStart, endFrame - chunkStart), frame - startFrame);
      }
      frame = chunkStart + this.chunkFrames;
    }
    return tracks;
  }

  async #loadChunk(index) {
    const url = `${this.directory}/${index}.js`;
    const script = createElement("script", { src: url });
    try {
      await new Promise((onload, onerror) => document.head.append(Object.assign(script, { onload, onerror })));
      const binary = atob(script.chunk.flac);
      const bytes = new Uint8Array(binary.length);
      for (let i = 0; i < bytes.length; i++) bytes[i] = binary.charCodeAt(i);
      const decoded = (await this.decoder.decodeAudioData(bytes.buffer)).getChannelData(0);
      const samples = mixTracks([decoded], [script.chunk.gain]);
      const length = samples.length / this.trackCount;
      const getTrack = (_, track) => samples.subarray(track * length, (track + 1) * length);
      return Array.from({ length: this.trackCount }, getTrack);
    } catch (error) {
      this.#chunks.delete(index);
      this.onError(`Cannot play: ${url} is missing or corrupt. Keep the directory ${this.directory} beside this page.`);
      throw error;
    } finally {
      script.remove();
    }
  }
}
