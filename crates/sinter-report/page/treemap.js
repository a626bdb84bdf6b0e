// Draws a tree of sizes as nested rectangles, as deep as they can be seen.

/**
 * A folder, a file or a function.
 * @typedef {object} Area
 * @property {string} name
 * @property {number} bytes
 * @property {?number} heat Its share of the profile's run.
 * @property {?number} hottest That of its hottest function.
 * @property {Area[]} parts The largest comes first.
 * @property {?Area} parent
 * @property {string} route
 * @property {boolean} isFunction
 */

/** @typedef {{x: number, y: number, width: number, height: number}} Box */

const TITLE_HEIGHT = 15;
/** Parts with fewer square pixels than this are drawn as one. */
const SMALLEST_BOX = 12;

/**
 * Lays parts out in rows along the shorter side, and ends a row when one more part would make its
 * worst box less square.
 * @param {Area} area
 * @param {Box} box
 * @returns {[Area[], Box][]}
 */
function layOut({ parts, bytes: total }, { x, y, width, height }) {
  const scale = (width * height) / total;
  /** @type {[Area[], Box][]} */
  const boxes = [];
  let start = 0;
  while (start < parts.length && parts[start].bytes * scale >= SMALLEST_BOX) {
    const side = Math.min(width, height);
    let [end, pixels, worst] = [start, 0, Infinity];
    for (; end < parts.length; end++) {
      const last = parts[end].bytes * scale;
      const square = ((pixels + last) / side) ** 2;
      const ratio = Math.max((parts[start].bytes * scale) / square, square / last);
      if (ratio > worst) break;
      [pixels, worst] = [pixels + last, ratio];
    }
    const [thickness, isColumn] = [pixels / side, width >= height];
    let offset = 0;
    for (const part of parts.slice(start, end)) {
      const length = (part.bytes * scale) / thickness;
      boxes.push([[part], isColumn
        ? { x, y: y + offset, width: thickness, height: length }
        : { x: x + offset, y, width: length, height: thickness }]);
      offset += length;
    }
    if (isColumn) [x, width] = [x + thickness, width - thickness];
    else [y, height] = [y + thickness, height - thickness];
    start = end;
  }
  if (start < parts.length) boxes.push([parts.slice(start), { x, y, width, height }]);
  return boxes;
}

/**
 * @param {CanvasRenderingContext2D} pen
 * @param {string} text
 * @param {Box} box
 * @returns {void}
 */
function label(pen, text, { x, y, width, height }) {
  const room = Math.floor((width - 6) / pen.measureText("m").width);
  if (room < 4 || height < TITLE_HEIGHT - 1) return;
  pen.fillText(text.length > room ? `${text.slice(0, room - 1)}…` : text, x + 3, y + 11);
}

/**
 * @param {HTMLCanvasElement} canvas
 * @param {Area} root
 * @param {(hottest: ?number, top: number) => [ground: string, ink: string]} colours
 * @returns {(event: MouseEvent) => Area[]} Finds the areas under the pointer, from the outermost.
 */
function drawTreemap(canvas, root, colours) {
  const [width, height] = [canvas.clientWidth, canvas.clientHeight];
  [canvas.width, canvas.height] = [width * devicePixelRatio, height * devicePixelRatio];
  const pen = /** @type {CanvasRenderingContext2D} */ (canvas.getContext("2d"));
  pen.scale(devicePixelRatio, devicePixelRatio);
  pen.font = '11px ui-monospace, "DejaVu Sans Mono", monospace';
  /** @type {[Area, Box][]} */
  const drawn = [];

  /** @type {(areas: Area[], box: Box, top: number, depth: number) => void} */
  const draw = (areas, box, top, depth) => {
    const [area, isOne] = [areas[0], areas.length === 1];
    const isOpen = isOne && !area.isFunction && Math.min(box.width, box.height) > 8;
    const hottest = areas.reduce((most, it) => Math.max(most, it.hottest ?? -1), -1);
    const frame = `hsl(215 20% ${Math.min(24 + 11 * depth, 50)}%)`;
    const [ground, ink] = isOpen ? [frame, "#fff"] : colours(hottest < 0 ? null : hottest, top);
    pen.fillStyle = ground;
    pen.fillRect(box.x, box.y, Math.max(box.width - 0.7, 0.3), Math.max(box.height - 0.7, 0.3));
    if (!isOne) return;
    drawn.push([area, box]);
    const title = isOpen && box.width > 44 && box.height > 3 * TITLE_HEIGHT ? TITLE_HEIGHT : 1;
    pen.fillStyle = ink;
    if (area.isFunction) label(pen, shortName(area.name).replace(/.*::(?=.)/, ""), box);
    else if (title > 1) label(pen, area.name, box);
    if (!isOpen) return;
    const inner = { x: box.x + 1, y: box.y + title, width: box.width - 2, height: box.height - title - 1 };
    for (const [parts, place] of layOut(area, inner)) draw(parts, place, top, depth + 1);
  };
  layOut(root, { x: 0, y: 0, width, height }).forEach(([parts, box], top) => draw(parts, box, top, 0));

  return ({ offsetX, offsetY }) =>
    drawn
      .filter(([, box]) => offsetX >= box.x && offsetX < box.x + box.width)
      .filter(([, box]) => offsetY >= box.y && offsetY < box.y + box.height)
      .map(([area]) => area);
}
