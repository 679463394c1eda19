// The entry point: creates the components and connects their callbacks.

function initialisePage() {
  const data = JSON.parse(getElement("data").textContent);
  const transcription = new Transcription(data);
  const correctionStorage = new CorrectionStorage(transcription, data, renderTranscription);
  const audio = new PreviewAudio(data);
  const mixer = new Mixer(audio, data);
  const viewport = new RollViewport(getElement("roll"), transcription.notes, data);
  const selection = new NoteSelection(transcription, viewport, mixer);
  const spectrogram = new Spectrogram(audio, data);
  const palette = new Palette(data);
  const roll = new PianoRoll({ transcription, viewport, selection, mixer, spectrogram, palette }, data);

  const components = { transcription, correctionStorage, mixer, viewport, selection, palette, roll };
  const renderLineupCard = createLineupCard(components, data);
  const renderMixerCard = createMixerCard(components, data);
  const renderNoteCard = createNoteCard(components, data);
  const renderCorrectionsCard = createCorrectionsCard(components, data);
  let playheadTime = data.start;
  let animationFrameId;

  function renderTranscription() {
    viewport.includePitches(transcription.notes);
    renderLineupCard();
    renderMixerCard();
    renderCorrectionsCard();
    renderSelection();
  }

  function renderSelection() {
    renderNoteCard();
    roll.requestDraw();
  }

  function renderTransport() {
    getElement("play").textContent = mixer.isPlaying ? "Pause" : "Play";
    getElement("loop").ariaPressed = Boolean(mixer.loop);
    renderMixerCard();
    renderTime();
    roll.requestDraw();
  }

  /** The viewport follows the playhead only if the playhead was visible, so that the user can scroll elsewhere. */
  function renderTime() {
    const { time } = mixer;
    const beat = roll.getBeatAt(time);
    if (viewport.contains(playheadTime)) viewport.reveal(time);
    playheadTime = time;
    renderPlayhead();
    getElement("clock").textContent = `${formatTime(time, 1)} / ${formatTime(data.end, 1)}`;
    getElement("bar").textContent = beat ? `bar ${beat.bar}, beat ${beat.beat}` : "";
    cancelAnimationFrame(animationFrameId);
    if (mixer.isPlaying) animationFrameId = requestAnimationFrame(renderTime);
  }

  function renderPlayhead() {
    getElement("playhead").hidden = !viewport.contains(playheadTime);
    getElement("playhead").style.transform = `translateX(${viewport.timeToX(playheadTime)}px)`;
  }

  transcription.onChange = () => {
    correctionStorage.save();
    renderTranscription();
  };
  viewport.onChange = () => {
    renderPlayhead();
    roll.requestDraw();
  };
  selection.onChange = renderSelection;
  mixer.onChange = renderTransport;
  spectrogram.onTileReady = () => roll.requestDraw();
  audio.onError = (message) => {
    getElement("audio-error").textContent = message;
  };
  bindPointer(components);
  bindControls(components);
  renderTranscription();
  renderTransport();
}

initialisePage();
