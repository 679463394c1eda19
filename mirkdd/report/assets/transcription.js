const MIN_NOTE_S = 0.02;
const EDITABLE_FIELDS = ["onset", "offset", "midi", "player", "isDeleted"];

const roundToMilliseconds = (seconds) => Math.round(1000 * seconds) / 1000;
const hasChanges = (item, values) => Object.keys(values).some((key) => item[key] !== values[key]);

/** Return the editable fields of a note before any correction. */
function getOriginalFields({ original }) {
  if (!original) return { isDeleted: true };
  const { onset, offset, midi, player } = original;
  return { onset, offset, midi, player, isDeleted: false };
}

/**
 * The notes and the players, with the user's corrections and their undo history. Each note and player holds the
 * engine's result in `original`, which is undefined if the user added it. A `player` is an index into `players`.
 */
class Transcription {
  onChange = () => {};
  /** The notes that are not deleted, sorted by onset. */
  notes = [];
  #allNotes;
  #notesByPlayer = [];
  #undoStack = [];
  #redoStack = [];

  constructor({ notes, lineup, start, end }) {
    Object.assign(this, { start, end });
    this.#allNotes = notes.map((original, id) => ({ id, original, ...getOriginalFields({ original }) }));
    this.players = lineup.map((original) => ({ instrument: original.instrument, original }));
    this.#rebuildIndex();
  }

  get canUndo() {
    return this.#undoStack.length > 0;
  }

  get canRedo() {
    return this.#redoStack.length > 0;
  }

  /** The players to display: all original ones, and the added ones that have notes. */
  get lineup() {
    const isDisplayed = (player) => this.players[player].original || this.getPlayerNotes(player).length;
    return [...this.players.keys()].filter(isDisplayed);
  }

  /** The players that have notes. */
  get activePlayers() {
    return this.lineup.filter((player) => this.getPlayerNotes(player).length);
  }

  getPlayerNotes(player) {
    return this.#notesByPlayer[player] ?? [];
  }

  /**
   * Return the name of a player's part, or "". If any player of the instrument has a name from the user, the others get
   * generated ones, because `separate` parses numbers from part names and might otherwise number them differently.
   */
  getPartName(player) {
    const { instrument } = this.players[player];
    const hasNames = this.#getSection(instrument).some((other) => this.#getOriginalPartName(other));
    return this.#getOriginalPartName(player) || (hasNames ? `${instrument} (player ${player + 1})` : "");
  }

  /** Return a name that identifies `player` to `separate`: the part name, "viola", or "violin_2" among several. */
  getPlayerName(player) {
    const { instrument } = this.players[player];
    const section = this.#getSection(instrument);
    const number = section.length > 1 ? section.indexOf(player) + 1 : 0;
    return this.getPartName(player) || (number ? `${instrument}_${number}` : instrument);
  }

  /** Return the names of `players`, using an instrument's name if all of its players are included. */
  getPlayerNames(players) {
    const getName = (player) => {
      const { instrument } = this.players[player];
      const isWholeSection = this.#getSection(instrument).every((other) => players.includes(other));
      return isWholeSection ? instrument : this.getPlayerName(player);
    };
    return deduplicate(players.map(getName));
  }

  /** The numbers of renamed, moved, added and deleted notes. */
  get changeCounts() {
    const originalNotes = this.notes.filter((note) => note.original);
    const isRenamed = ({ player, original }) =>
      player !== original.player || this.players[player].instrument !== this.players[player].original.instrument;
    const isMoved = (note) => ["onset", "offset", "midi"].some((key) => note[key] !== note.original[key]);
    return {
      renamed: originalNotes.filter(isRenamed).length,
      moved: originalNotes.filter(isMoved).length,
      added: this.notes.length - originalNotes.length,
      deleted: this.#allNotes.filter((note) => note.original && note.isDeleted).length,
    };
  }

  /** Add a player and return its index. It is displayed once it has notes. */
  addPlayer(instrument) {
    return this.players.push({ instrument }) - 1;
  }

  // Each of the following edits is one undo step.

  setInstrument(player, instrument) {
    this.#commit([[this.players[player], { instrument }]]);
  }

  reassignNotes(notes, player) {
    this.#commit(notes.map((note) => [note, { player }]));
  }

  addNote(onset, duration, midi, player) {
    const note = { id: this.#allNotes.length, midi, player, isDeleted: true, ...this.#fitTimes(onset, duration) };
    this.#allNotes.push(note);
    this.#commit([[note, { isDeleted: false }]]);
    return note;
  }

  deleteNotes(notes) {
    this.#commit(notes.map((note) => [note, { isDeleted: true }]));
  }

  /** Move `note` to `onset`. Its duration changes only if it would extend beyond the recording. */
  setOnsetKeepingDuration(note, onset) {
    this.#commit([[note, this.#fitTimes(onset, note.offset - note.onset)]]);
  }

  moveNotes(notes, shift) {
    this.#commit([...this.computeMove(notes, shift)]);
  }

  discardCorrections() {
    const noteChanges = this.#allNotes.map((note) => [note, getOriginalFields(note)]);
    const players = this.players.filter(({ original }) => original);
    this.#commit([...noteChanges, ...players.map((player) => [player, { instrument: player.original.instrument }])]);
  }

  /**
   * Return a map from each of `notes` to its fields after a shift: of the whole note by `seconds` and `semitones`, or
   * of one boundary by `onset` or `offset` seconds. The shift is limited so that all notes stay within the recording.
   */
  computeMove(notes, { seconds = 0, semitones = 0, onset: onsetShift = 0, offset: offsetShift = 0 }) {
    const [minOnset] = getExtent(notes, (note) => note.onset);
    const [, maxOffset] = getExtent(notes, (note) => note.offset);
    const [minPitch, maxPitch] = getExtent(notes, (note) => note.midi);
    const timeShift = clamp(seconds, Math.min(this.start - minOnset, 0), Math.max(this.end - maxOffset, 0));
    const pitchShift = clamp(semitones, -minPitch, 127 - maxPitch);
    const shiftNote = ({ onset, offset, midi }) => {
      const resizedOnset = Math.max(Math.min(onset + onsetShift, offset - MIN_NOTE_S), this.start);
      const resizedOffset = clamp(offset + offsetShift, onset + MIN_NOTE_S, this.end);
      return {
        onset: roundToMilliseconds(onsetShift ? resizedOnset : onset + timeShift),
        offset: roundToMilliseconds(offsetShift ? resizedOffset : offset + timeShift),
        midi: midi + pitchShift,
      };
    };
    return new Map(notes.map((note) => [note, shiftNote(note)]));
  }

  undo() {
    if (this.canUndo) this.#apply(this.#undoStack.pop(), this.#redoStack);
  }

  redo() {
    if (this.canRedo) this.#apply(this.#redoStack.pop(), this.#undoStack);
  }

  /** All corrections, as JSON-serialisable data for `restore`. */
  get corrections() {
    const changedNotes = this.#allNotes.filter((note) => !note.original || hasChanges(note, getOriginalFields(note)));
    return {
      instruments: this.players.map(({ instrument }) => instrument),
      notes: changedNotes.map((note) => [note.id, ...EDITABLE_FIELDS.map((key) => note[key])]),
    };
  }

  restore({ instruments, notes }) {
    for (const note of this.#allNotes) Object.assign(note, getOriginalFields(note));
    for (const [player, instrument] of instruments.entries()) (this.players[player] ??= {}).instrument = instrument;
    for (const [id, ...values] of notes) {
      const note = (this.#allNotes[id] ??= { id });
      for (const [index, key] of EDITABLE_FIELDS.entries()) note[key] = values[index];
    }
    this.#undoStack = [];
    this.#redoStack = [];
    this.#rebuildIndex();
  }

  /** Return the user's name for a part, or "". A name such as "Violin II" is dropped if the instrument changes. */
  #getOriginalPartName(player) {
    const { instrument, original } = this.players[player];
    if (!original || !/\p{L}/u.test(original.part ?? "")) return "";
    return instrument === original.instrument || original.hasCustomPartName ? original.part : "";
  }

  /** Return the active players of `instrument`. */
  #getSection(instrument) {
    return this.activePlayers.filter((player) => this.players[player].instrument === instrument);
  }

  /** Return the `onset` and `offset` of a note of `duration` seconds, limited to the recording. */
  #fitTimes(time, duration) {
    const onset = roundToMilliseconds(clamp(time, this.start, this.end - MIN_NOTE_S));
    return { onset, offset: roundToMilliseconds(Math.min(onset + duration, this.end)) };
  }

  /** Apply `changes`, a list of [note or player, new values], as one undo step unless they have no effect. */
  #commit(changes) {
    const effectiveChanges = changes.filter(([item, values]) => hasChanges(item, values));
    if (!effectiveChanges.length) return;
    this.#redoStack = [];
    this.#apply(effectiveChanges, this.#undoStack);
  }

  /** Apply `changes`, and push their inverse onto `stack`. */
  #apply(changes, stack) {
    stack.push(changes.map(([item]) => [item, { ...item }]));
    for (const [item, values] of changes) Object.assign(item, values);
    this.#rebuildIndex();
    this.onChange();
  }

  #rebuildIndex() {
    this.notes = this.#allNotes.filter((note) => !note.isDeleted).sort((a, b) => a.onset - b.onset || b.midi - a.midi);
    this.#notesByPlayer = this.players.map((_, player) => this.notes.filter((note) => note.player === player));
  }
}
