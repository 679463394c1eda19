/** The input for the path of the recording or the store. Typed paths persist in localStorage, never in the result. */
class PathField {
  onChange = () => {};
  /** Whether the initial value has been determined. */
  isReady = false;

  /** `name` is the ID of the input, and its key in `window.pathHints`. `searchOptions` go to `locatePath`. */
  constructor(name, { fingerprint, recordingHash }, searchOptions) {
    this.input = getElement(name);
    // The first key is specific to this result. The second lets other results of the recording reuse the path.
    this.keys = [`mirkdd ${name} ${fingerprint} ${location.pathname}`, `mirkdd ${name} ${recordingHash}`];
    this.input.addEventListener("input", () => {
      for (const key of this.keys) writeStoredValue(key, this.input.value);
      this.onChange();
    });
    this.#initialise(window.pathHints?.[name], searchOptions);
  }

  get isMissing() {
    return this.isReady && !this.input.value.trim();
  }

  /** The value without the quotes of a pasted path, and with "./" before a leading "-", or else the placeholder. */
  get path() {
    const { value, placeholder } = this.input;
    return (value.trim() ? value : placeholder).replace(/^\s*(["'])(.*)\1\s*$/, "$2").replace(/^-/, "./-");
  }

  async #initialise(hints, searchOptions) {
    const [resultPath, sharedPath] = this.keys.map(readStoredValue);
    const path = resultPath || (await locatePath(hints, searchOptions)) || sharedPath;
    this.input.value ||= path ?? "";
    this.isReady = true;
    this.onChange();
  }
}
