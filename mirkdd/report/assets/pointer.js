/** Bind pointer input on the roll. One pointer performs a gesture of `createGesture`; two fingers pan and zoom. */
function bindPointer(components) {
  const { viewport, roll, selection } = components;
  const { canvas } = viewport;
  const activePoints = new Map(); // by pointer ID
  let activeGesture = null;
  let pinchOrigin = null;
  let pointerType = "mouse"; // of the latest press, since `dblclick` has none

  function getPoint(event) {
    const { left, top } = canvas.getBoundingClientRect();
    const [x, y] = [event.clientX - left, event.clientY - top];
    return {
      x,
      y,
      time: clamp(viewport.xToTime(x), viewport.start, viewport.end),
      pitch: viewport.yToPitch(y),
      isOnRuler: y < viewport.rulerHeight,
      tolerances: (event.pointerType ?? pointerType) === "touch" ? TOUCH_TOLERANCES : MOUSE_TOLERANCES,
    };
  }

  /** Return the midpoint of the first two pointers, and their distance in pixels. */
  function measurePinch() {
    const [a, b] = activePoints.values();
    return { x: (a.x + b.x) / 2, distance: Math.max(Math.hypot(a.x - b.x, a.y - b.y), 1) };
  }

  function setPreview(preview) {
    roll.preview = preview;
    roll.requestDraw();
  }

  function clearGesture() {
    activeGesture = null;
    setPreview({});
  }

  function releasePointer({ pointerId }) {
    activePoints.delete(pointerId);
    pinchOrigin = null;
    clearGesture();
  }

  canvas.addEventListener("pointerdown", (event) => {
    if (event.button !== 0) return;
    const from = getPoint(event);
    pointerType = event.pointerType;
    focusRoll(); // before the selection changes, so that a field's pending value is applied to the note that it shows
    canvas.setPointerCapture(event.pointerId);
    if (event.isPrimary) activePoints.clear();
    activePoints.set(event.pointerId, from);
    clearGesture();
    if (activePoints.size > 1) {
      const { x, distance } = measurePinch();
      pinchOrigin = { time: viewport.xToTime(x), distance, duration: viewport.duration };
    } else if (from.x >= GUTTER_WIDTH) {
      activeGesture = { ...createGesture(components, from, event), from, isDrag: false };
      activeGesture.press?.();
    }
  });

  canvas.addEventListener("pointermove", (event) => {
    const to = getPoint(event);
    if (activePoints.has(event.pointerId)) activePoints.set(event.pointerId, to);
    if (pinchOrigin) {
      const { x, distance } = measurePinch();
      const duration = (pinchOrigin.duration * pinchOrigin.distance) / distance;
      viewport.zoom(viewport.duration / duration, pinchOrigin.time, x);
    } else if (activeGesture) {
      const { from } = activeGesture;
      activeGesture.isDrag ||= Math.hypot(to.x - from.x, to.y - from.y) >= from.tolerances.drag;
      if (activeGesture.isDrag) setPreview(activeGesture.drag(to));
    } else {
      canvas.style.cursor = createGesture(components, to, event).cursor;
    }
  });

  canvas.addEventListener("pointerup", (event) => {
    if (activeGesture?.isDrag) activeGesture.drop(getPoint(event));
    else activeGesture?.click();
    releasePointer(event);
  });
  canvas.addEventListener("pointercancel", releasePointer);
  // Despite `touch-action: none`, a fast drag starts an invisible fling in Chromium, which suppresses the next tap.
  canvas.addEventListener("touchmove", (event) => event.preventDefault());

  canvas.addEventListener("dblclick", (event) => {
    const { x, y, time, pitch, isOnRuler, tolerances } = getPoint(event);
    const isEmptySpace = !isOnRuler && x >= GUTTER_WIDTH && !roll.findNotesAt(x, y, tolerances.hit).length;
    if (isEmptySpace) selection.addNote(time, Math.round(pitch));
  });

  canvas.addEventListener("wheel", (event) => {
    if (!event.ctrlKey && !event.metaKey) return;
    event.preventDefault();
    viewport.zoom(Math.exp(-event.deltaY / 300), getPoint(event).time);
  });
}
