/** Set up the card that saves the corrections and shows the commands. Return its render function. */
function createCorrectionsCard({ transcription, correctionStorage }, data) {
  const recordingField = new PathField("recording", data, { fileName: data.title });
  const storeField = new PathField("store", data, { markerFile: data.storeIndexFile });
  let csv, revisionId, savedCsv;

  function renderCommands() {
    const commands = buildCommands(transcription, data, revisionId, recordingField.path, storeField.path);
    const warnings = [
      recordingField.isMissing && "The page cannot find the recording: type its path below.",
      storeField.isMissing && data.usesStore && "Type the path of your store below, or the commands create a new one.",
      getSelectionWarning(transcription, data),
    ];
    getElement("command").textContent = commands.join("\n");
    getElement("command").ariaBusy = !(recordingField.isReady && storeField.isReady);
    getElement("command-warning").textContent = warnings.filter(Boolean).join(" ");
  }

  function render() {
    csv = buildNotesCsv(transcription, data);
    revisionId = computeRevisionId(csv);
    const changes = Object.entries(transcription.changeCounts).filter(([, count]) => count);
    const formatChange = ([kind, count], index) =>
      `${index ? count.toLocaleString("en") : formatCount(count, "note")} ${kind}`;
    const validationError = getValidationError(transcription, data);
    const storageError =
      correctionStorage.hasFailed && "This browser does not keep your corrections, so save them before you leave.";
    getElement("changes").textContent = changes.map(formatChange).join(", ") || "None yet";
    getElement("save-warning").textContent = [validationError, storageError].filter(Boolean).join(" ");
    getElement("save").disabled = Boolean(validationError);
    getElement("discard").disabled = !changes.length;
    getElement("undo").disabled = !transcription.canUndo;
    getElement("redo").disabled = !transcription.canRedo;
    renderCommands();
  }

  addListener("save", "click", () => {
    savedCsv = csv;
    const href = URL.createObjectURL(new Blob([csv], { type: "text/csv" }));
    createElement("a", { download: getDownloadName(revisionId), href }).click();
  });
  addListener("discard", "click", () => transcription.discardCorrections());
  addEventListener("beforeunload", (event) => {
    if (correctionStorage.hasFailed && csv !== savedCsv) event.preventDefault();
  });
  recordingField.onChange = storeField.onChange = renderCommands;
  return render;
}
