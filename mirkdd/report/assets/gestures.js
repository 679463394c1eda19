/** In pixels: the movement that starts a drag, the width of a handle, and the distance that still hits a note. */
const MOUSE_TOLERANCES = { drag: 4, handle: 6, hit: 4 };
const TOUCH_TOLERANCES = { drag: 8, handle: 16, hit: 12 };

const sortPair = (a, b) => [Math.min(a, b), Math.max(a, b)];

/**
 * Return the gesture that a press at the point `from` would begin. A gesture has a CSS `cursor` and the callbacks
 * `press` (optional), `click`, `drag(to)`, which returns the roll's preview, and `drop(to)`.
 */
function createGesture(components, from, { shiftKey, altKey }) {
  if (from.isOnRuler) return createRulerGesture(components, from);
  const notes = components.roll.findNotesAt(from.x, from.y, from.tolerances.hit);
  const note = (altKey && notes[1]) || notes[0];
  return note ? createNoteGesture(components, from, note, shiftKey) : createBoxGesture(components, from, shiftKey);
}

/** A click seeks. A drag from a boundary of the loop moves that boundary, and any other drag creates a loop. */
function createRulerGesture({ viewport, mixer }, from) {
  const { loop } = mixer;
  const distances = loop?.map((time) => Math.abs(viewport.timeToX(time) - from.x)) ?? [Infinity];
  const minDistance = Math.min(...distances);
  const isOnHandle = minDistance <= from.tolerances.handle + LOOP_HANDLE_WIDTH;
  const index = distances.indexOf(minDistance);
  const getRange = (to) =>
    isOnHandle ? sortPair(...loop.with(index, loop[index] + to.time - from.time)) : sortPair(from.time, to.time);
  return {
    cursor: isOnHandle ? "ew-resize" : "text",
    click: () => mixer.seek(from.time),
    drag: (to) => ({ loop: getRange(to) }),
    drop(to) {
      const range = getRange(to);
      mixer.setLoop(range[1] - range[0] < MIN_LOOP_S ? null : range);
    },
  };
}

/** A click seeks, and a drag selects the notes in a box. With `isAdditive`, the current selection is kept. */
function createBoxGesture({ transcription, selection, mixer }, from, isAdditive) {
  const getBox = (to) => ({ times: sortPair(from.time, to.time), pitches: sortPair(from.pitch, to.pitch) });
  const previousNotes = isAdditive ? selection.notes : [];
  return {
    cursor: "crosshair",
    click() {
      selection.set(previousNotes);
      mixer.seek(from.time);
    },
    drag: (to) => ({ box: getBox(to) }),
    drop(to) {
      const { times, pitches } = getBox(to);
      const isInside = ({ onset, offset, midi }) =>
        offset > times[0] && onset < times[1] && midi + 0.5 > pitches[0] && midi - 0.5 < pitches[1];
      selection.set([...previousNotes, ...transcription.notes.filter(isInside)]);
    },
  };
}

/** A click selects `note`. A drag moves the selected notes, or resizes them if it starts at an end of `note`. */
function createNoteGesture({ transcription, viewport, selection, mixer }, from, note, isAdditive) {
  const previousNotes = selection.notes;
  const wasSelected = previousNotes.includes(note);
  const [left, right] = [viewport.timeToX(note.onset), viewport.timeToX(note.offset)];
  const handleWidth = Math.min(from.tolerances.handle, (right - left) / 4);
  const boundary = from.x > right - handleWidth ? "offset" : from.x < left + handleWidth ? "onset" : null;

  function getShift(to) {
    if (boundary) return { [boundary]: to.time - from.time };
    // Horizontal jitter during a vertical drag must not change the time.
    const seconds = Math.abs(to.x - from.x) < from.tolerances.drag ? 0 : to.time - from.time;
    return { seconds, semitones: Math.round(to.pitch - from.pitch) };
  }

  return {
    cursor: boundary ? "ew-resize" : "grab",
    press() {
      if (!wasSelected) selection.set(isAdditive ? [...previousNotes, note] : [note]);
    },
    click() {
      if (wasSelected) selection.set(isAdditive ? previousNotes.filter((other) => other !== note) : [note]);
      if (!mixer.isPlaying) mixer.seek(from.time);
    },
    drag: (to) => ({ movedNotes: transcription.computeMove(selection.notes, getShift(to)) }),
    drop: (to) => transcription.moveNotes(selection.notes, getShift(to)),
  };
}
