const CUSTOM_NAME_OPTION = "another name…";

const focusRoll = () => getElement("roll").focus({ preventScroll: true });

/**
 * Call `onSelect` with the value that the user selects in `menu`. A closed <select> fires `change` at every typed
 * key, so such a change stays pending until Enter or blur commits it, or Escape reverts it.
 */
function bindMenu(menu, onSelect) {
  let isTyping = false;
  let isPending = false;

  function stopTyping() {
    isTyping = false;
  }

  function commit() {
    isPending = false;
    menu.dataset.committedValue = menu.value;
    onSelect(menu.value);
  }

  menu.addEventListener("pointerdown", stopTyping);
  menu.addEventListener("keyup", stopTyping);
  menu.addEventListener("keydown", (event) => {
    const { key, altKey } = event;
    isTyping = !altKey && !["Enter", "F4"].includes(key) && (key !== " " || isPending);
    if (isPending && key === "Escape") {
      menu.value = menu.dataset.committedValue;
      isPending = false;
    } else if (isPending && key === "Enter") {
      event.preventDefault();
      focusRoll();
    }
  });
  menu.addEventListener("change", () => {
    isPending = isTyping;
    if (isPending) return;
    commit();
    focusRoll();
  });
  menu.addEventListener("blur", () => {
    stopTyping();
    if (isPending) commit();
  });
}

/** Replace the options of `menu` and select `value`. `groups` maps each heading to its [text, value] pairs. */
function populateMenu(menu, groups, value) {
  const createGroup = ([label, options]) =>
    createElement("optgroup", { label }, ...options.map((option) => new Option(...option)));
  menu.replaceChildren(...Object.entries(groups).map(createGroup));
  menu.value = menu.dataset.committedValue = value;
}

/** Return menu options for the trained and built-in `instruments`, and for those in the line-up. */
function getInstrumentOptions(transcription, { instruments }) {
  const lineupInstruments = transcription.lineup.map((player) => transcription.players[player].instrument);
  const names = deduplicate([...instruments, ...lineupInstruments]).sort();
  return [...names, CUSTOM_NAME_OPTION].map((name) => [name, name]);
}

/** Return the instrument for a `value` of `getInstrumentOptions`, prompting for a custom name; null on cancel. */
function resolveInstrument(value, { aliases, reservedNames, maxNameLength }) {
  if (value !== CUSTOM_NAME_OPTION) return value;
  for (let input, error = ""; (input = prompt(`${error}Name of the instrument`, input)); ) {
    const words = input.replace(/^new:/i, "").normalize("NFKC").toLowerCase().match(/[\p{L}\p{N}]+/gu) ?? [];
    const name = words.join("_").replaceAll("ß", "ss");
    const withoutOrdinals = words.filter((word) => !/^(i{1,3}|iv|\d+(st|nd|rd|th))$/.test(word)).join("");
    const alias = withoutOrdinals.normalize("NFKD").replace(/[\u0300-\u036f\d]/g, "");
    if (!name || name.length > maxNameLength) error = `A name needs 1 to ${maxNameLength} letters or digits. `;
    else if (reservedNames.includes(name)) error = `"${name}" is a reserved name. `;
    else return Object.hasOwn(aliases, alias) ? aliases[alias] : name;
  }
  return null;
}
