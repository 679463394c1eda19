const MAX_POSITION_SHIFT_S = 0.1; // a smaller edit corrects the timing, not the notated rhythm

/** Quote a text cell, and escape a leading character that a spreadsheet would evaluate as a formula. */
const quoteCell = (text) => text && `"${text.replace(/^(?='*[=+\-@\t\r])/, "'").replaceAll('"', '""')}"`;

/** Return the note's score position, or null if it was added or moved. `separate` then interpolates the position. */
function getPosition({ onset, offset, original }) {
  if (!original) return null;
  const shift = Math.max(Math.abs(onset - original.onset), Math.abs(offset - original.offset));
  return shift <= MAX_POSITION_SHIFT_S ? original.position : null;
}

/** Serialise the corrected notes for `separate --notes`. The prefix `new:` marks an unknown name as intended. */
function buildNotesCsv(transcription, { builtInInstruments, positionColumns }) {
  const { activePlayers, notes, players } = transcription;
  const playerCells = players.map(({ instrument }, player) => {
    const instrumentCell = builtInInstruments.includes(instrument) ? instrument : quoteCell(`new:${instrument}`);
    return [instrumentCell, activePlayers.indexOf(player), quoteCell(transcription.getPartName(player))].join();
  });
  const emptyPosition = positionColumns.map(() => null);
  const header = ["onset_s", "offset_s", "midi", "instrument", "player", "part", ...positionColumns];
  const rows = notes.map((note) => {
    return [note.onset, note.offset, note.midi, playerCells[note.player], ...(getPosition(note) ?? emptyPosition)];
  });
  return [header, ...rows].map((cells) => `${cells.join()}\n`).join("");
}

/** Return the reason for which `separate` would reject the notes, or "" if they are valid. */
function getValidationError(transcription, { reservedNames }) {
  const { activePlayers, notes, players } = transcription;
  const unnamedPlayer = activePlayers.find((player) => reservedNames.includes(players[player].instrument));
  if (unnamedPlayer === undefined) return notes.length ? "" : "There are no notes to save.";
  return `Before you save, choose an instrument for "${formatPlayerLabel(transcription, unnamedPlayer)}".`;
}

/**
 * Hash `csv` and the page's location to a number for the names of the download and the new output directory. The
 * names must be unique, because a browser renames a repeated download and `separate` never overwrites results.
 */
function computeRevisionId(csv) {
  const text = location.pathname + csv;
  let hash = 0;
  for (let i = 0; i < text.length; i++) hash = (hash * 31 + text.charCodeAt(i)) % 999983;
  return hash;
}

const getDownloadName = (revisionId) => `notes-corrected-${revisionId}.csv`;
