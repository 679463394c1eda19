const getElement = (id) => document.getElementById(id);

/** Add an event listener to the element with this `id`. */
const addListener = (id, type, listener) => getElement(id).addEventListener(type, listener);

/** Create an element. Strings among `children` become text nodes, never markup. */
function createElement(tag, properties, ...children) {
  const element = Object.assign(document.createElement(tag), properties);
  element.append(...children);
  return element;
}

function createButton(onClick, ...children) {
  const button = createElement("button", {}, ...children);
  button.addEventListener("click", onClick);
  return button;
}

function createTableRow(...cells) {
  return createElement("tr", {}, ...cells.map((cell) => createElement("td", {}, ...[cell].flat())));
}

function createGauge(fraction) {
  const bar = createElement("i", { style: `--filled: ${100 * fraction}%` });
  return createElement("div", { className: "gauge" }, createElement("span", {}, formatPercent(fraction)), bar);
}
