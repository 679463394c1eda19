const GUTTER_WIDTH = 38; // pixels, for the pitch names
const RULER_ROW_HEIGHT = 20; // pixels, for the times and again for the bar numbers
const MAX_PIXELS_PER_SECOND = 600;
const MIN_INITIAL_PIXELS_PER_SECOND = 30; // so that a finger can hit the notes on a narrow screen
const MAX_INITIAL_DURATION_S = 30;
const PITCH_MARGIN = 3;

/**
 * The visible range of times and pitches, and its mapping to canvas pixels. The browser scrolls an empty timeline
 * element behind a sticky canvas.
 */
class RollViewport {
  onChange = () => {};
  showsAllPitches = false;
  #minNotePitch = Infinity;
  #maxNotePitch = -Infinity;

  constructor(scroller, notes, { start, end, beats }) {
    Object.assign(this, { scroller, start, end, rulerHeight: (beats.length ? 2 : 1) * RULER_ROW_HEIGHT });
    this.canvas = scroller.querySelector("canvas");
    this.duration = clamp(scroller.clientWidth / MIN_INITIAL_PIXELS_PER_SECOND, 1, MAX_INITIAL_DURATION_S);
    this.includePitches(notes.length ? notes : [{ midi: 48 }, { midi: 84 }]);
    this.zoom(1, start, GUTTER_WIDTH);
    scroller.addEventListener("scroll", () => this.#handleScroll());
    new ResizeObserver(() => this.zoom(1, this.from)).observe(scroller.parentElement);
  }

  /** The first visible time. */
  get from() {
    return this.xToTime(GUTTER_WIDTH);
  }

  /** The last visible time. */
  get to() {
    return this.xToTime(this.width);
  }

  get rowHeight() {
    return (this.height - this.rulerHeight) / (this.maxPitch - this.minPitch + 1);
  }

  /** Extend the pitch range to contain `notes`. It never shrinks, so that rows do not move under the pointer. */
  includePitches(notes) {
    const [min, max] = getExtent(notes, (note) => note.midi);
    if (min <= this.#minNotePitch - PITCH_MARGIN || max >= this.#maxNotePitch + PITCH_MARGIN) {
      this.#minNotePitch = Math.min(min, this.#minNotePitch);
      this.#maxNotePitch = Math.max(max, this.#maxNotePitch);
    }
    const margin = Math.max(PITCH_MARGIN, Math.ceil((24 - this.#maxNotePitch + this.#minNotePitch) / 2));
    this.maxPitch = clamp(this.#maxNotePitch + margin, this.showsAllPitches ? 108 : 0, 127);
    this.minPitch = clamp(this.#minNotePitch - margin, 0, this.showsAllPitches ? 21 : 127);
  }

  timeToX(time) {
    return GUTTER_WIDTH + (time - this.start) * this.pixelsPerSecond - this.scrollLeft;
  }

  /** Return the top edge of the row of `midi`. */
  pitchToY(midi) {
    return this.rulerHeight + (this.maxPitch - midi) * this.rowHeight;
  }

  xToTime(x) {
    return this.start + (x - GUTTER_WIDTH + this.scrollLeft) / this.pixelsPerSecond;
  }

  /** Return a fractional MIDI pitch, which is an integer at the centre of a row. */
  yToPitch(y) {
    return this.maxPitch + 0.5 - (y - this.rulerHeight) / this.rowHeight;
  }

  contains(time) {
    const x = this.timeToX(time);
    return GUTTER_WIDTH - 1 <= x && x <= this.width + 1;
  }

  /** Zoom by `factor`, and scroll so that `anchorTime` is at `anchorX`, which defaults to its current position. */
  zoom(factor, anchorTime, anchorX = this.timeToX(anchorTime)) {
    const totalDuration = this.end - this.start;
    this.width = this.scroller.clientWidth;
    this.height = this.canvas.clientHeight;
    this.duration = clamp(this.duration / factor, this.width / MAX_PIXELS_PER_SECOND, totalDuration);
    this.pixelsPerSecond = (this.width - GUTTER_WIDTH) / this.duration;
    this.canvas.parentElement.style.width = `${this.width}px`;
    const timelineWidth = Math.floor(GUTTER_WIDTH + totalDuration * this.pixelsPerSecond);
    this.scroller.firstElementChild.style.width = `${timelineWidth}px`;
    this.#scrollTo(anchorTime, anchorX);
  }

  /** Scroll to `time` if it is not visible. */
  reveal(time) {
    if (!this.contains(time)) this.#scrollTo(time, GUTTER_WIDTH + 0.1 * this.width);
  }

  #scrollTo(time, x) {
    this.scroller.scrollLeft = GUTTER_WIDTH + (time - this.start) * this.pixelsPerSecond - x;
    this.#handleScroll();
  }

  #handleScroll() {
    this.scrollLeft = this.scroller.scrollLeft;
    this.onChange();
  }
}
