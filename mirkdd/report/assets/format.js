const formatPercent = (fraction) => (fraction > 0 && fraction < 0.005 ? "<1%" : `${Math.round(100 * fraction)}%`);
const formatCount = (count, noun) => `${count.toLocaleString("en")} ${noun}${count === 1 ? "" : "s"}`;

/** Format "violin_2" as "violin 2". */
const formatPlayerName = (name) => name.replace(/_(\d+)$/, " $1");

/** Format `seconds` as "m:ss", followed by `decimals` digits. */
function formatTime(seconds, decimals) {
  const rounded = Number(seconds.toFixed(decimals));
  return `${Math.floor(rounded / 60)}:${(rounded % 60).toFixed(decimals).padStart(decimals ? 3 + decimals : 2, "0")}`;
}

function formatPlayerLabel(transcription, player) {
  const label = formatPlayerName(transcription.getPlayerName(player));
  return transcription.getPlayerNotes(player).length ? label : `${label} (no notes)`;
}
