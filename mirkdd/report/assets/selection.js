const DEFAULT_NOTE_S = 0.4;

/** The selected notes, and keyboard navigation between notes. */
class NoteSelection {
  onChange = () => {};
  #notes = [];

  constructor(transcription, viewport, mixer) {
    Object.assign(this, { transcription, viewport, mixer });
  }

  /** The selected notes, in the order of their selection. */
  get notes() {
    return this.#notes.filter((note) => !note.isDeleted);
  }

  /** [first onset, last offset] of the selected notes. */
  get timeRange() {
    return [getExtent(this.notes, (note) => note.onset)[0], getExtent(this.notes, (note) => note.offset)[1]];
  }

  /** The origin of navigation: the playhead if it is visible, and otherwise the start of the viewport. */
  get cursorTime() {
    return this.viewport.contains(this.mixer.time) ? this.mixer.time : this.viewport.from;
  }

  set(notes) {
    this.#notes = deduplicate(notes);
    this.onChange();
  }

  /** Select only `note`, scroll to it, and move a paused playhead to its onset. */
  focusNote(note) {
    if (!note) return;
    this.set([note]);
    if (!this.mixer.isPlaying) this.mixer.seek(note.onset);
    this.viewport.reveal(note.onset);
  }

  /** Select the next (`direction` 1) or the previous (-1) note by onset. */
  stepInTime(direction) {
    const { notes } = this.transcription;
    const note = this.#anchorNote;
    if (note) return this.focusNote(notes[notes.indexOf(note) + direction]);
    const { cursorTime, viewport } = this;
    const isAhead = ({ onset, offset }) => offset > cursorTime && (viewport.contains(onset) || onset > cursorTime);
    this.focusNote(notes.find(isAhead) ?? notes.at(-1));
  }

  /** Select the next higher (`direction` 1) or lower (-1) of the simultaneous notes, including unisons. */
  stepInPitch(direction) {
    const note = this.#anchorNote;
    if (!note) return this.stepInTime(direction);
    const midpoint = (note.onset + note.offset) / 2;
    const chord = this.transcription.notes.filter(({ onset, offset }) => onset <= midpoint && midpoint <= offset);
    chord.sort((a, b) => a.midi - b.midi || a.id - b.id);
    this.focusNote(chord[chord.indexOf(note) + direction]);
  }

  /** Add the same player's next note to the selection. */
  extend() {
    const note = this.notes.at(-1);
    if (!note) return this.stepInTime(1);
    const playerNotes = this.transcription.getPlayerNotes(note.player);
    const next = playerNotes[playerNotes.indexOf(note) + 1] ?? note;
    this.set([...this.notes, next]);
    this.viewport.reveal(next.onset);
  }

  /** Add a note and select it. Its player is that of the last selected note, or else that of the nearest note. */
  addNote(time, midi) {
    const { transcription } = this;
    const getDistance = (note) => Math.max(note.onset - time, time - note.offset, 0) + Math.abs(note.midi - midi) / 4;
    const nearest = transcription.notes.reduce((a, b) => (a && getDistance(a) <= getDistance(b) ? a : b), null);
    const player =
      (this.notes.at(-1) ?? nearest)?.player ?? transcription.lineup[0] ?? transcription.addPlayer("unknown");
    this.set([transcription.addNote(time, DEFAULT_NOTE_S, clamp(midi, 0, 127), player)]);
  }

  /** Delete the selected notes. If there was exactly one, select the next note. */
  deleteNotes() {
    const { notes, transcription } = this;
    const next = notes.length === 1 && transcription.notes[transcription.notes.indexOf(notes[0]) + 1];
    transcription.deleteNotes(notes);
    this.focusNote(next);
  }

  /** The last selected note if it is visible, and otherwise null. */
  get #anchorNote() {
    const note = this.notes.at(-1);
    return note && note.offset >= this.viewport.from && note.onset <= this.viewport.to ? note : null;
  }
}
