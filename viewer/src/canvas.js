// Canvases that stay sharp and follow their width, and the marks that charts share.

import { theme } from "#colours";
import { h, styled } from "#dom";
import { hideTip } from "#tooltip";
import { instant } from "#units";

export const FONT = `12px ${getComputedStyle(document.body).fontFamily}`;

/**
 * @param {string} description @param {number} height
 * @param {(pen: CanvasRenderingContext2D, width: number, height: number) => void} draw
 */
export function chart(description, height, draw) {
  const properties = { role: "img", ariaLabel: description, onpointerleave: hideTip };
  const canvas = styled(h("canvas", properties), { height: `${height}px` });
  const redraw = () => {
    const { clientWidth, clientHeight } = canvas;
    const [wide, high] = [clientWidth, clientHeight].map((it) => Math.round(it * devicePixelRatio));
    const pen = canvas.getContext("2d");
    if (!pen || !wide) return;
    if (canvas.width !== wide || canvas.height !== high)
      Object.assign(canvas, { width: wide, height: high });
    pen.save();
    pen.clearRect(0, 0, wide, high);
    pen.scale(devicePixelRatio, devicePixelRatio);
    Object.assign(pen, { font: FONT, textBaseline: "middle" });
    draw(pen, clientWidth, clientHeight);
    pen.restore();
  };
  new ResizeObserver(redraw).observe(canvas);
  return { canvas, redraw };
}

/** Cuts the text to the room. @param {CanvasRenderingContext2D} pen @param {string} text @param {number} x @param {number} y @param {number} room */
export function write(pen, text, x, y, room) {
  let shown = text.slice(0, 200);
  const width = pen.measureText(shown).width;
  if (width > room) {
    const kept = Math.floor((shown.length * (room - 10)) / width);
    if (kept < 2) return;
    shown = `${shown.slice(0, kept)}…`;
  }
  pen.fillText(shown, x, y, room);
}

/** Round values in a range, at most about `most`. @param {Interval} range @param {number} most */
export function ticks({ from, to }, most) {
  const least = Math.max(1, (to - from) / Math.max(1, most));
  const step =
    [1, 2, 5, 10].map((it) => it * 10 ** Math.floor(Math.log10(least))).find((it) => it >= least) ??
    least;
  const first = Math.ceil(from / step);
  const values = Array.from(
    { length: Math.floor(to / step) - first + 1 },
    (_, at) => (first + at) * step,
  );
  return { step, values };
}

/** Times along a line at `y`. @param {CanvasRenderingContext2D} pen @param {Interval} range @param {number} left @param {number} width @param {number} y */
export function ruler(pen, range, left, width, y) {
  const { step, values } = ticks(range, width / 110);
  const { dim, line } = theme();
  pen.textAlign = "left";
  for (const value of values) {
    const x = Math.round(left + ((value - range.from) / (range.to - range.from)) * width);
    const text = instant(value, step);
    pen.fillStyle = line;
    pen.fillRect(x, y - 8, 1, 20);
    pen.fillStyle = dim;
    if (x + 5 + pen.measureText(text).width < left + width) pen.fillText(text, x + 5, y);
  }
}
