/** Return the players that have stems of their own, which are those of `--without` or `--stems` if either was used. */
const getStemPlayers = ({ stems }) => stems.slice(0, -1).flatMap(({ players }) => players);

/**
 * Return the players for `--without` or `--stems` after the corrections. The selection follows the notes: it includes
 * the player who received most of a selected player's notes, if that player is new or the selected one has none left.
 */
function getSelectedPlayers(transcription, data) {
  const selectedPlayers = getStemPlayers(data).flatMap((player) => {
    const notes = transcription.notes.filter(({ original }) => original?.player === player);
    const groups = [...Map.groupBy(notes, (note) => note.player)].sort(([, a], [, b]) => b.length - a.length);
    const [successor] = groups[0] ?? [player];
    const isReplaced = !transcription.getPlayerNotes(player).length || !transcription.players[successor].original;
    return isReplaced ? [player, successor] : [player];
  });
  return deduplicate(selectedPlayers).filter((player) => transcription.getPlayerNotes(player).length);
}

/** Return a message if the corrections change the players of `--without` or `--stems`, and otherwise "". */
function getSelectionWarning(transcription, data) {
  if (!data.selectionOption) return "";
  const [originalPlayers, selectedPlayers] = [getStemPlayers(data), getSelectedPlayers(transcription, data)];
  if (!selectedPlayers.length) return `The command omits ${data.selectionOption}, because its players have no notes.`;
  const successors = selectedPlayers.filter((player) => !originalPlayers.includes(player));
  const labels = successors.map((player) => formatPlayerLabel(transcription, player)).join(", ");
  return labels && `The command applies ${data.selectionOption} to ${labels}, to whom you reassigned its notes.`;
}

/** Return the options of the original run, with the corrected player names. */
function buildOptions(transcription, data) {
  const names = transcription.getPlayerNames(getSelectedPlayers(transcription, data));
  const stripPunctuation = (name) => name.replace(/[^\p{L}\p{M}\p{N}_]+/gu, " ").trim(); // commas separate the names
  if (data.selectionOption && names.length) {
    return [...data.arguments, data.selectionOption, names.map(stripPunctuation).join()];
  }
  const downIndex = data.arguments.indexOf("--down"); // invalid unless --without is present
  return downIndex < 0 ? data.arguments : data.arguments.toSpliced(downIndex, 2);
}

/** Return the command lines that separate `recording` with the saved notes, and train `store`. */
function buildCommands(transcription, data, revisionId, recording, store) {
  const outputPrefix = (resolvePath(".") ?? "results").replace(/(-corrected-\d+)?\/$/, "");
  const options = [...buildOptions(transcription, data), "--out", `${outputPrefix}-corrected-${revisionId}`];
  return [
    ["separate", recording, "--notes", getDownloadName(revisionId), ...options, "--store", store],
    ["train", "--store", store],
  ].map((argv) => `mirkdd ${argv.map(quoteArgument).join(" ")}`);
}

/** Quote `argument` for a POSIX shell, or for PowerShell on Windows. Only a leading `~/` is expanded. */
function quoteArgument(argument) {
  const homeRelative = argument.startsWith("~/") && quoteArgument(argument.slice(2).replace(/^~/, "./~"));
  if (homeRelative) return IS_WINDOWS ? `(Join-Path $HOME ${homeRelative})` : `~/${homeRelative}`;
  if (/^[\w./:-]+$/.test(argument)) return argument;
  return `'${IS_WINDOWS ? argument.replace(/['‘-‛]/g, "$&$&") : argument.replaceAll("'", "'\\''")}'`;
}
