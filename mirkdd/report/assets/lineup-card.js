/** Set up the card that lists the players, and the header. Return their render function. */
function createLineupCard({ transcription, palette }, data) {
  const rows = []; // reused between renders, so that a menu keeps the focus

  function createRow(player) {
    const ariaLabel = `Instrument of player ${player + 1}`;
    const menu = createElement("select", { id: `instrument-${player}`, ariaLabel });
    bindMenu(menu, (value) => {
      transcription.setInstrument(player, resolveInstrument(value, data) ?? transcription.players[player].instrument);
      render();
    });
    const row = createTableRow([palette.createSwatch(player), menu], "", "", "");
    getElement("lineup").append(row);
    return row;
  }

  function createConfidenceNodes({ instrument, original }) {
    if (instrument !== original?.instrument) return [original ? `was ${original.instrument}` : "added"];
    const { confidence, alternative, alternativeConfidence } = original;
    const text = `or ${alternative}, ${formatPercent(alternativeConfidence)}`;
    return [createGauge(confidence), alternative ? createElement("div", { className: "warning" }, text) : ""];
  }

  function renderHeader() {
    const createLegendEntry = (player) =>
      createElement("span", {}, palette.createSwatch(player), formatPlayerLabel(transcription, player));
    getElement("legend").replaceChildren(...transcription.lineup.map(createLegendEntry));
    getElement("summary").textContent = [
      formatCount(transcription.activePlayers.length, "player"),
      formatCount(transcription.notes.length, "note"),
      `A4 = ${Math.round(data.tuningHz)} Hz`,
    ].join(" · ");
  }

  function render() {
    const { lineup, players } = transcription;
    const groups = { Instrument: getInstrumentOptions(transcription, data) };
    players.forEach((state, player) => {
      const row = (rows[player] ??= createRow(player));
      const notes = transcription.getPlayerNotes(player);
      const pitchRange = notes.length ? getExtent(notes, (note) => note.midi) : [];
      row.hidden = !lineup.includes(player);
      populateMenu(row.querySelector("select"), groups, state.instrument);
      row.cells[1].replaceChildren(...createConfidenceNodes(state));
      row.cells[2].textContent = pitchRange.map((midi) => data.pitchNames[midi]).join("–");
      row.cells[3].textContent = notes.length.toLocaleString("en");
    });
    renderHeader();
  }

  if (data.unexplainedFraction !== null) {
    const percentage = createElement("b", {}, formatPercent(data.unexplainedFraction));
    getElement("unexplained").append(percentage, " of the sound is left unexplained.");
  }
  return render;
}
