const NUDGE_S = 0.02;
const SKIP_S = 5;
const ZOOM_STEP = 1.6;
const SPEEDS = [1, 0.9, 0.75, 0.5, 0.33];
const NON_REPEATING_KEYS = [" ", "enter", "l", "n", "delete", "backspace"];

/** Bind the toolbar and the keyboard shortcuts. */
function bindControls({ transcription, viewport, selection, mixer }) {
  const nudge = (shift) => transcription.moveNotes(selection.notes, shift);

  function zoom(factor) {
    viewport.zoom(factor, viewport.contains(mixer.time) ? mixer.time : (viewport.from + viewport.to) / 2);
  }

  function jumpTo(time) {
    selection.set([]);
    mixer.seek(time);
    viewport.reveal(mixer.time);
  }

  /** Clear the loop if there is one, and otherwise loop the selected notes or the visible range. */
  function toggleLoop() {
    const range = selection.notes.length ? selection.timeRange : [viewport.from, viewport.to];
    mixer.setLoop(mixer.loop ? null : range);
  }

  /** Move the start (`index` 0) or the end (1) of the loop to that of the selected notes, or else to the playhead. */
  function setLoopBoundary(index) {
    const time = selection.notes.length ? selection.timeRange[index] : mixer.time;
    const fullRange = [viewport.start, viewport.end];
    const loop = (mixer.loop ?? fullRange).with(index, time);
    mixer.setLoop(loop[0] < loop[1] ? loop : fullRange.with(index, time));
  }

  function addNote() {
    const midi = selection.notes.at(-1)?.midi ?? Math.round((viewport.maxPitch + viewport.minPitch) / 2);
    selection.addNote(selection.cursorTime, midi);
  }

  function toggleAllPitches() {
    getElement("all-pitches").ariaPressed = viewport.showsAllPitches = !viewport.showsAllPitches;
    viewport.includePitches(transcription.notes);
    viewport.onChange();
  }

  const buttonActions = {
    play: () => (mixer.isPlaying ? mixer.pause() : mixer.play()),
    loop: toggleLoop,
    add: addNote,
    delete: () => selection.deleteNotes(),
    undo: () => transcription.undo(),
    redo: () => transcription.redo(),
    "zoom-in": () => zoom(ZOOM_STEP),
    "zoom-out": () => zoom(1 / ZOOM_STEP),
    "zoom-fit": () => zoom(0),
    "all-pitches": toggleAllPitches,
  };

  const keyActions = {
    " ": buttonActions.play,
    enter: () => mixer.play(selection.notes.length ? selection.timeRange[0] : selection.cursorTime),
    l: toggleLoop,
    "[": () => setLoopBoundary(0),
    "]": () => setLoopBoundary(1),
    arrowright: () => selection.stepInTime(1),
    arrowleft: () => selection.stepInTime(-1),
    arrowup: () => selection.stepInPitch(1),
    arrowdown: () => selection.stepInPitch(-1),
    e: () => selection.extend(),
    escape: () => selection.set([]),
    "shift+arrowright": () => jumpTo(selection.cursorTime + SKIP_S),
    "shift+arrowleft": () => jumpTo(selection.cursorTime - SKIP_S),
    pagedown: () => jumpTo(selection.cursorTime + viewport.duration),
    pageup: () => jumpTo(selection.cursorTime - viewport.duration),
    home: () => jumpTo(viewport.start),
    end: () => jumpTo(viewport.end),
    "+": buttonActions["zoom-in"],
    "=": buttonActions["zoom-in"],
    "-": buttonActions["zoom-out"],
    0: buttonActions["zoom-fit"],
    n: addNote,
    i: () => getElement("note-player").focus(),
    delete: buttonActions.delete,
    backspace: buttonActions.delete,
    "alt+arrowup": () => nudge({ semitones: 1 }),
    "alt+arrowdown": () => nudge({ semitones: -1 }),
    "alt+shift+arrowup": () => nudge({ semitones: 12 }),
    "alt+shift+arrowdown": () => nudge({ semitones: -12 }),
    "alt+arrowright": () => nudge({ seconds: NUDGE_S }),
    "alt+arrowleft": () => nudge({ seconds: -NUDGE_S }),
    "alt+shift+arrowright": () => nudge({ offset: NUDGE_S }),
    "alt+shift+arrowleft": () => nudge({ offset: -NUDGE_S }),
    "ctrl+z": buttonActions.undo,
    "ctrl+shift+z": buttonActions.redo,
    "ctrl+y": buttonActions.redo,
  };

  addEventListener("keydown", (event) => {
    const { target } = event;
    const shortcut = getShortcut(event);
    if (shortcut === "escape" && target.matches("select, input, button, a")) return focusRoll();
    if (consumesKey(target, shortcut) || !Object.hasOwn(keyActions, shortcut)) return;
    event.preventDefault();
    if (event.repeat && NON_REPEATING_KEYS.includes(shortcut)) return;
    if (target.matches("select")) focusRoll();
    keyActions[shortcut]();
  });
  addEventListener("click", filterClick, { capture: true });
  for (const [id, action] of Object.entries(buttonActions)) addListener(id, "click", action);
  bindSpeedMenu(mixer);
}

/** Return a name such as "alt+shift+arrowup". Modifiers that only produce the character, as for "+", are omitted. */
function getShortcut({ key, ctrlKey, metaKey, altKey, shiftKey }) {
  if (altKey && "[]".includes(key)) return key; // many layouts type brackets with AltGr or Option
  const isCtrlDown = ctrlKey || metaKey;
  const modifiers = [isCtrlDown && "ctrl", altKey && "alt", shiftKey && (isCtrlDown || key.length > 1) && "shift"];
  return [...modifiers.filter(Boolean), key.toLowerCase()].join("+");
}

/** Return whether the focused `element` handles `shortcut` natively. */
function consumesKey(element, shortcut) {
  if (element.matches("select")) return !["arrowleft", "arrowright", "ctrl+z"].includes(shortcut);
  if (element.matches("[type=range]")) return /^(arrow|page|home|end)/.test(shortcut);
  return element.matches("input") || (element.matches("button, a") && [" ", "enter"].includes(shortcut));
}

/**
 * Return the focus to the roll after a click, so that Space plays instead of pressing the button again. Drop the second
 * click of a double-click on the buttons within `.single-click`, whose actions must not be repeated by accident.
 */
function filterClick(event) {
  const { target, detail: clickCount } = event;
  if (clickCount && target.closest("button, a, [type=range]")) focusRoll();
  if (clickCount > 1 && target.closest(".single-click")) event.stopPropagation();
}

function bindSpeedMenu(mixer) {
  const menu = getElement("speed");
  const speeds = deduplicate([...SPEEDS, mixer.speed]).sort((a, b) => b - a);
  const options = speeds.map((speed) => [speed === 1 ? "Full speed" : formatPercent(speed), speed]);
  populateMenu(menu, { Speed: options }, mixer.speed);
  bindMenu(menu, (value) => mixer.setSpeed(Number(value)));
}
