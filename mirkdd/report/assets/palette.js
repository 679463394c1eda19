// SVG paths on an 8 by 8 tile, so that players can be distinguished without colour.
const TEXTURES = ["", "M0 8L8 0", "M1 2H3M5 6H7", "M4 0V8", "M0 0L8 8M0 8L8 0", "M0 2H8M0 6H8", "M0 0L8 8"];

/** The colour and the texture of each player. */
class Palette {
  #patterns = [];

  constructor({ colours }) {
    this.colours = colours;
  }

  getColour(player) {
    return this.colours[player % this.colours.length];
  }

  getPattern(player) {
    if (!this.#patterns[player]) {
      const context = createElement("canvas", { width: 8, height: 8 }).getContext("2d");
      Object.assign(context, { fillStyle: this.getColour(player), strokeStyle: "#ffffff99", lineWidth: 1.5 });
      context.fillRect(0, 0, 8, 8);
      context.stroke(new Path2D(TEXTURES[player % TEXTURES.length]));
      this.#patterns[player] = context.createPattern(context.canvas, "repeat");
    }
    return this.#patterns[player];
  }

  createSwatch(player) {
    const canvas = createElement("canvas", { width: 20, height: 14, className: "swatch" });
    Object.assign(canvas.getContext("2d"), { fillStyle: this.getPattern(player) }).fillRect(0, 0, 20, 14);
    return canvas;
  }
}
