const PLAYER_PREFIX = "player "; // marks a menu value as a player index; no instrument name contains a space

/** Set up the card that explains and edits the selected notes. Return its render function. */
function createNoteCard({ transcription, selection, roll, palette }, data) {
  const { pitchNames } = data;
  const formatLabel = (player) => formatPlayerLabel(transcription, player);
  const findPlayer = (name) => transcription.lineup.find((player) => transcription.players[player].instrument === name);
  const isInLineup = (instrument) => findPlayer(instrument) !== undefined;

  function renderAnalysis({ original }) {
    getElement("note-analysis").hidden = !original;
    if (!original) return;
    const [id, instrument, midi, isExact] = original.match ?? [];
    const details = {
      Sound: `${original.hz} Hz, ${original.db} dB`,
      Confidence: `${formatPercent(original.confidence)} ${data.lineup[original.player].instrument}, given its part`,
      Subtracted: original.match
        ? `stored sound ${id}: ${instrument} ${pitchNames[midi]}${isExact ? ", an exact match" : ""}`
        : "no stored sound matched",
      Round: original.round,
    };
    const createEntry = ([term, text]) => [createElement("dt", {}, term), createElement("dd", {}, text)];
    const rows = original.probabilities.map(([name, probability]) => createTableRow(name, createGauge(probability)));
    getElement("note-details").replaceChildren(...Object.entries(details).flatMap(createEntry));
    getElement("probabilities").replaceChildren(...rows);
  }

  function renderNote(note) {
    const beat = roll.getBeatAt(note.onset);
    const position = `${formatTime(note.onset, 2)}${beat ? `, bar ${beat.bar}` : ""}`;
    getElement("note-title").textContent = `${formatLabel(note.player)} ${pitchNames[note.midi]} at ${position}`;
    const pitchOptions = pitchNames.map((name, midi) => [name, midi]).reverse();
    populateMenu(getElement("note-pitch"), { Pitch: pitchOptions }, note.midi);
    getElement("note-onset").value = note.onset;
    getElement("note-offset").value = note.offset;
    renderAnalysis(note);
  }

  function renderPassage(notes, players) {
    const times = selection.timeRange.map((time) => formatTime(time, 1));
    getElement("note-title").textContent = `${formatCount(notes.length, "note")}, ${times.join(" to ")}`;
    const createFilterButton = (player) => {
      const playerNotes = notes.filter((note) => note.player === player);
      const text = `Only ${formatLabel(player)} (${playerNotes.length})`;
      return createButton(() => selection.set(playerNotes), palette.createSwatch(player), text);
    };
    getElement("passage").replaceChildren(...(players.length > 1 ? players.map(createFilterButton) : []));
  }

  function renderPlayerMenu(players) {
    const lineupOptions = transcription.lineup.map((player) => [formatLabel(player), PLAYER_PREFIX + player]);
    const createNewPlayerOption = ([name]) => [isInLineup(name) ? `another ${name}` : name, name];
    const groups = {
      "In this recording": players.length > 1 ? [["several players", ""], ...lineupOptions] : lineupOptions,
      "A new player": getInstrumentOptions(transcription, data).map(createNewPlayerOption),
    };
    populateMenu(getElement("note-player"), groups, players.length > 1 ? "" : PLAYER_PREFIX + players[0]);
  }

  function render() {
    const { notes } = selection;
    const players = deduplicate(notes.map((note) => note.player)).sort((a, b) => a - b);
    getElement("note-title").textContent = "Selection";
    getElement("note-warning").textContent = "";
    getElement("selection-help").hidden = notes.length > 0;
    getElement("note").hidden = notes.length === 0;
    getElement("single-note").hidden = notes.length !== 1;
    getElement("passage").hidden = notes.length < 2;
    if (!notes.length) return;
    if (notes.length === 1) renderNote(notes[0]);
    else renderPassage(notes, players);
    renderPlayerMenu(players);
  }

  /** Return the player for a menu `value`, adding one if needed, or null on cancel. */
  function resolvePlayer(value) {
    if (value.startsWith(PLAYER_PREFIX)) return Number(value.slice(PLAYER_PREFIX.length));
    const instrument = resolveInstrument(value, data);
    if (!instrument) return null;
    const namesExistingPlayer = value === CUSTOM_NAME_OPTION && isInLineup(instrument);
    return namesExistingPlayer ? findPlayer(instrument) : transcription.addPlayer(instrument);
  }

  /** Set the `boundary` ("onset" or "offset") of `note` to a typed `time`. Return a message about any other effect. */
  function setBoundary(note, boundary, time) {
    const formatSeconds = (seconds) => `${roundToMilliseconds(seconds)} s`;
    const [min, max] =
      boundary === "onset" ? [data.start, data.end - MIN_NOTE_S] : [note.onset + MIN_NOTE_S, data.end];
    if (!(time >= roundToMilliseconds(min) && time <= roundToMilliseconds(max))) {
      const name = boundary === "onset" ? "start" : "end";
      return `Not changed: the ${name} must be between ${formatSeconds(min)} and ${formatSeconds(max)}.`;
    }
    if (boundary === "offset" || time <= roundToMilliseconds(note.offset - MIN_NOTE_S)) {
      transcription.moveNotes([note], { [boundary]: time - note[boundary] });
      return "";
    }
    transcription.setOnsetKeepingDuration(note, time);
    return `The new start left no room before the end, so the end moved to ${formatSeconds(note.offset)}.`;
  }

  bindMenu(getElement("note-player"), (value) => {
    const player = resolvePlayer(value);
    if (player !== null) transcription.reassignNotes(selection.notes, player);
    render();
  });
  bindMenu(getElement("note-pitch"), (value) => {
    const [note] = selection.notes;
    if (note) transcription.moveNotes([note], { semitones: Number(value) - note.midi });
  });
  for (const boundary of ["onset", "offset"]) {
    addListener(`note-${boundary}`, "change", ({ target }) => {
      const [note] = selection.notes;
      const warning = note ? setBoundary(note, boundary, target.valueAsNumber) : "";
      render();
      getElement("note-warning").textContent = warning;
    });
  }
  return render;
}
