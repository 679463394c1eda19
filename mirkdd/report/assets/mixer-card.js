/** Set up the card with a fader for each stem. Return its render function. */
function createMixerCard({ transcription, mixer, palette }, data) {
  function formatTrackLabel(track) {
    const formatNames = (players) => transcription.getPlayerNames(players).map(formatPlayerName).join(", ");
    if (track !== mixer.tracks.at(-1)) return formatNames(track.players);
    if (!track.url) return "recording";
    return data.selectionOption === "--without" ? `without ${formatNames(getStemPlayers(data))}` : "residual";
  }

  /** Append the row of `track`, and return its render function. */
  function createRow(track) {
    const link = { href: track.url, target: "_blank", title: "Open its file" };
    const label = track.url ? createElement("a", link) : createElement("span");
    const fader = createElement("input", { type: "range", min: 0, max: 2, step: 0.05, autocomplete: "off" });
    fader.addEventListener("input", () => mixer.updateTrack(track, { gain: fader.valueAsNumber, isMuted: false }));
    fader.addEventListener("dblclick", () => mixer.updateTrack(track, { gain: 1 }));
    const solo = createButton(() => mixer.updateTrack(track, { isSoloed: !track.isSoloed, isMuted: false }), "Solo");
    const mute = createButton(() => mixer.updateTrack(track, { isMuted: !track.isMuted, isSoloed: false }), "Mute");
    const swatches = track === mixer.tracks.at(-1) ? [] : track.players.map((player) => palette.createSwatch(player));
    const energy = track.energyFraction === null ? "" : formatPercent(track.energyFraction);
    getElement("tracks").append(createTableRow([...swatches, label], energy, fader, [solo, mute]));
    return () => {
      const text = formatTrackLabel(track);
      label.textContent = text;
      Object.assign(fader, { value: track.gain, title: formatPercent(track.gain), ariaLabel: `Level of ${text}` });
      Object.assign(solo, { ariaPressed: track.isSoloed, ariaLabel: `Solo ${text}` });
      Object.assign(mute, { ariaPressed: track.isMuted, ariaLabel: `Mute ${text}` });
    };
  }

  document.body.style.setProperty("--track-count", mixer.tracks.length);
  const rowRenderers = mixer.tracks.map(createRow);
  return () => rowRenderers.forEach((renderRow) => renderRow());
}
