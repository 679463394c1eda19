/** Persists the corrections in localStorage, so that they survive a reload and are shared between tabs. */
class CorrectionStorage {
  /** Whether the latest `save` failed, because the storage is full or disabled. */
  hasFailed = false;

  constructor(transcription, { fingerprint }, onRestore) {
    Object.assign(this, { transcription, key: `mirkdd report ${fingerprint}` });
    this.#load();
    addEventListener("storage", ({ key }) => {
      if (key !== this.key) return;
      this.#load();
      onRestore();
    });
  }

  save() {
    this.hasFailed = !writeStoredValue(this.key, this.transcription.corrections);
  }

  #load() {
    const corrections = readStoredValue(this.key);
    if (corrections) this.transcription.restore(corrections);
  }
}
