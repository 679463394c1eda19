const TICK_INTERVALS_S = [0.1, 0.2, 0.5, 1, 2, 5, 10, 15, 30, 60, 120, 300, 600, 1800, 3600];
const BAR_LABEL_INTERVALS = [1, 2, 4, 8, 16, 32, 64, 128, 256, 512];
const BLACK_KEYS = [1, 3, 6, 8, 10];
const LOOP_HANDLE_WIDTH = 5; // pixels
const BEAT_TOLERANCE_S = 0.05;

/** Draws the piano roll over the spectrogram, and hit-tests its notes. */
class PianoRoll {
  /** The uncommitted result of a drag: `movedNotes`, a selection `box` of times and pitches, or a `loop`. */
  preview = {};
  #isDrawRequested = false;

  constructor(components, { beats, pitchNames }) {
    Object.assign(this, components, { pitchNames });
    this.beats = beats.map(([time, bar, beat]) => ({ time, bar, beat }));
    this.bars = this.beats.filter(({ bar }, index) => bar !== this.beats[index - 1]?.bar);
    matchMedia("(prefers-color-scheme: dark)").addEventListener("change", () => this.requestDraw());
  }

  /** The visible notes in drawing order: longest first, so that a long note never hides a short one. */
  get #visibleNotes() {
    const { from, to } = this.viewport;
    const notes = this.transcription.notes.filter((note) => note.offset > from && note.onset < to);
    return notes.sort((a, b) => b.offset - b.onset - (a.offset - a.onset));
  }

  /** Return the notes at (`x`, `y`), topmost first, or else the nearest ones within `tolerance` pixels. */
  findNotesAt(x, y, tolerance) {
    const { viewport } = this;
    const getDistance = ({ onset, offset, midi }) => {
      const distanceX = Math.max(viewport.timeToX(onset) - x, x - viewport.timeToX(offset));
      return Math.max(distanceX, viewport.pitchToY(midi) - y, y - viewport.pitchToY(midi - 1), 0);
    };
    const candidates = this.#visibleNotes.filter((note) => getDistance(note) < tolerance).reverse();
    const [minDistance] = getExtent(candidates, getDistance);
    return candidates.filter((note) => getDistance(note) === minDistance);
  }

  /** Return the beat that contains `time`, or the next one if that is at most `BEAT_TOLERANCE_S` later. */
  getBeatAt(time) {
    return this.beats.findLast((beat) => beat.time <= time + BEAT_TOLERANCE_S);
  }

  /** Draw in the next animation frame. Repeated requests are coalesced. */
  requestDraw() {
    if (!this.#isDrawRequested) requestAnimationFrame(() => this.#draw());
    this.#isDrawRequested = true;
  }

  #draw() {
    this.#isDrawRequested = false;
    const { canvas, width, height } = this.viewport;
    this.style = getComputedStyle(canvas);
    Object.assign(canvas, { width: width * devicePixelRatio, height: height * devicePixelRatio });
    this.context = canvas.getContext("2d");
    Object.assign(this.context, { font: `11px ${this.style.fontFamily}`, textBaseline: "middle" });
    this.context.scale(devicePixelRatio, devicePixelRatio);
    this.#drawSpectrogram();
    this.#drawRows();
    this.#drawRulers();
    this.#drawNotes();
    this.#drawSelectionBox();
    this.#drawLoop();
    this.context.clearRect(0, 0, GUTTER_WIDTH, height);
    this.#drawPitchNames();
  }

  #getThemeColour(name) {
    return this.style.getPropertyValue(`--${name}`);
  }

  #fillRect(colourName, ...rectangle) {
    this.context.fillStyle = this.#getThemeColour(colourName);
    this.context.fillRect(...rectangle);
  }

  #fillText(colourName, text, x, y) {
    this.context.fillStyle = this.#getThemeColour(colourName);
    this.context.fillText(text, x, y);
  }

  #drawSpectrogram() {
    const { context, viewport } = this;
    getElement("spectrogram-hint").hidden = viewport.duration <= MAX_SPECTROGRAM_S;
    if (viewport.duration > MAX_SPECTROGRAM_S) return;
    const toDevicePixel = (time) => Math.round(viewport.timeToX(time) * devicePixelRatio) / devicePixelRatio;
    for (const { image, from, to } of this.spectrogram.getTiles(viewport.from, viewport.to, this.mixer.gains)) {
      const [left, right] = [from, to].map(toDevicePixel);
      context.drawImage(image, left, viewport.pitchToY(127), right - left, 128 * viewport.rowHeight);
    }
    context.globalCompositeOperation = "source-in";
    this.#fillRect("spectrogram", 0, viewport.rulerHeight, viewport.width, viewport.height);
    context.globalCompositeOperation = "source-over";
  }

  #drawRows() {
    const { viewport } = this;
    const { width, rowHeight } = viewport;
    for (let midi = viewport.minPitch; midi <= viewport.maxPitch; midi++) {
      if (BLACK_KEYS.includes(midi % 12)) this.#fillRect("black-key", 0, viewport.pitchToY(midi), width, rowHeight);
      if (midi % 12 === 0) this.#fillRect("grid", 0, Math.round(viewport.pitchToY(midi - 1)) - 1, width, 1);
    }
    this.#fillRect("border", 0, viewport.rulerHeight - 1, width, 1);
  }

  /** Draw the rulers, with grid lines at the bars and beats if there are any, and otherwise at the time ticks. */
  #drawRulers() {
    const { viewport, beats, bars } = this;
    const { height, pixelsPerSecond } = viewport;
    const drawLine = (colourName, time, top, bottom) =>
      this.#fillRect(colourName, Math.round(viewport.timeToX(time)), top, 1, bottom - top);
    const interval = TICK_INTERVALS_S.find((seconds) => seconds * pixelsPerSecond > 70) ?? TICK_INTERVALS_S.at(-1);
    for (let tick = Math.floor(viewport.from / interval); tick * interval < viewport.to; tick++) {
      const time = tick * interval;
      drawLine("grid", time, 0, beats.length ? RULER_ROW_HEIGHT : height);
      this.#fillText("muted", formatTime(time, interval < 1 ? 1 : 0), viewport.timeToX(time) + 5, RULER_ROW_HEIGHT / 2);
    }
    const getMeanSpacing = (marks) => ((viewport.end - viewport.start) * pixelsPerSecond) / marks.length;
    const isVisible = ({ time }) => viewport.contains(time);
    if (getMeanSpacing(beats) > 12) {
      for (const { time } of beats.filter(isVisible)) drawLine("grid", time, viewport.rulerHeight, height);
    }
    const barStep = BAR_LABEL_INTERVALS.find((step) => step * getMeanSpacing(bars) > 40) ?? BAR_LABEL_INTERVALS.at(-1);
    for (const { time, bar } of bars.filter((mark) => isVisible(mark) && (mark.bar - 1) % barStep === 0)) {
      drawLine("bar-line", time, RULER_ROW_HEIGHT, height);
      this.#fillText("text", bar, viewport.timeToX(time) + 5, 1.5 * RULER_ROW_HEIGHT);
    }
  }

  #drawNotes() {
    const { context, viewport, palette, mixer } = this;
    const getRectangle = (note) => {
      const { onset, offset, midi } = this.preview.movedNotes?.get(note) ?? note;
      const width = Math.max((offset - onset) * viewport.pixelsPerSecond - 1, 1);
      return [viewport.timeToX(onset), viewport.pitchToY(midi), width, viewport.rowHeight];
    };
    const { gains } = mixer;
    // A note is in the stem of its original player, or else (at index -1) in the last stem, which has the remainder.
    const isAudible = this.transcription.players.map((_, player) => {
      return gains.at(mixer.tracks.findIndex(({ players }) => players.includes(player))) > 0;
    });
    const notes = this.#visibleNotes;
    Object.assign(context, { strokeStyle: this.#getThemeColour("card"), lineWidth: 1 });
    for (const note of notes) {
      const rectangle = getRectangle(note);
      const isWide = rectangle[2] > 5;
      context.globalAlpha = isAudible[(note.original ?? note).player] ? 1 : 0.25;
      context.fillStyle = isWide ? palette.getPattern(note.player) : palette.getColour(note.player);
      context.fillRect(...rectangle);
      if (isWide) context.strokeRect(...rectangle);
    }
    Object.assign(context, { globalAlpha: 1, strokeStyle: this.#getThemeColour("text"), lineWidth: 2 });
    const selectedNotes = new Set(this.selection.notes);
    for (const [x, y, width, height] of notes.filter((note) => selectedNotes.has(note)).map(getRectangle)) {
      context.strokeRect(x - 1, y - 1, width + 2, height + 2);
    }
  }

  #drawSelectionBox() {
    const { context, viewport } = this;
    const { box } = this.preview;
    if (!box) return;
    const [left, right] = box.times.map((time) => viewport.timeToX(time));
    const [bottom, top] = box.pitches.map((pitch) => viewport.pitchToY(pitch - 0.5));
    context.globalAlpha = 0.25;
    this.#fillRect("accent", left, top, right - left, bottom - top);
    context.globalAlpha = 1;
  }

  #drawLoop() {
    const { context, viewport } = this;
    const { loop = this.mixer.loop } = this.preview;
    if (!loop) return;
    const [left, right] = loop.map((time) => viewport.timeToX(time));
    context.globalAlpha = 0.08;
    this.#fillRect("accent", left, viewport.rulerHeight, right - left, viewport.height);
    context.globalAlpha = 0.25;
    this.#fillRect("accent", left, 0, right - left, viewport.rulerHeight);
    context.globalAlpha = 1;
    for (const x of [left, right - LOOP_HANDLE_WIDTH]) {
      this.#fillRect("accent", x, 0, LOOP_HANDLE_WIDTH, viewport.rulerHeight);
    }
  }

  #drawPitchNames() {
    const { viewport } = this;
    if (this.beats.length) this.#fillText("muted", "Bar", 8, 1.5 * RULER_ROW_HEIGHT);
    for (let midi = viewport.minPitch; midi <= viewport.maxPitch; midi++) {
      const hasLabel = viewport.rowHeight > 11 ? !BLACK_KEYS.includes(midi % 12) : midi % 12 === 0;
      if (hasLabel) this.#fillText("muted", this.pitchNames[midi], 8, viewport.pitchToY(midi - 0.5));
    }
  }
}
