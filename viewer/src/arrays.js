// Dumped arrays: an image, a histogram and the statistics of each.

import { chart } from "#canvas";
import { RAMP, ramp, theme } from "#colours";
import { bars, card, facts, h, legend, note, styled } from "#dom";
import { fromBase64 } from "#load";
import { bytes, count, figure, who } from "#units";

/** The colours of the cells that hold a NaN, and an infinity. Neither is on the ramp. */
const SPECIAL = [
  [255, 64, 40],
  [255, 200, 255],
];
const FIRST_VALUE = 3;
const shareOf = (/** @type {number} */ cell) => (cell - FIRST_VALUE) / (255 - FIRST_VALUE);

/** @param {Picture} picture @param {string} description */
function image({ width, height, cells }, description) {
  const pixels = new ImageData(width, height);
  fromBase64(cells).forEach((cell, at) => {
    if (cell !== 2) pixels.data.set([...(SPECIAL[cell] ?? ramp(shareOf(cell))), 255], at * 4);
  });
  const canvas = h("canvas", {
    width,
    height,
    className: "picture",
    role: "img",
    ariaLabel: description,
  });
  canvas.getContext("2d")?.putImageData(pixels, 0, 0);
  return styled(canvas, {
    objectFit: Math.max(width / height, height / width) > 8 ? "fill" : "contain",
  });
}

/** An array of one dimension, by index. @param {Picture} picture @param {string} description */
function line(picture, description) {
  const cells = fromBase64(picture.cells);
  return chart(description, 220, (pen, width, height) => {
    const { stripe, accent } = theme();
    const step = width / cells.length;
    Object.assign(pen, {
      fillStyle: stripe,
      strokeStyle: accent,
      lineWidth: 1.5,
      lineJoin: "round",
    });
    pen.fillRect(0, 0, width, height);
    pen.beginPath();
    cells.forEach((cell, at) => {
      const y = height - 8 - shareOf(cell) * (height - 16);
      if (SPECIAL[cell]) {
        pen.fillStyle = `rgb(${SPECIAL[cell]})`;
        pen.fillRect(at * step, 0, Math.max(2, step), height);
      } else if (cell >= FIRST_VALUE) {
        if (!(cells[at - 1] >= FIRST_VALUE)) pen.moveTo(at * step, y);
        pen.lineTo((at + 0.5) * step, y);
        if (!(cells[at + 1] >= FIRST_VALUE)) pen.lineTo((at + 1) * step, y);
      }
    });
    pen.stroke();
  }).canvas;
}

/** @param {DumpedArray} array */
function arrayCard({ label, space, dtype, shape, picture, ...array }) {
  const flaws = [picture?.nan_count, picture?.inf_count];
  const description = `The values of ${label}`;
  return card(
    label,
    "",
    note(`${dtype} [${shape.join(" × ")}] · ${bytes(array.bytes)} · ${space}`),
    picture && [
      (picture.height > 1 ? image : line)(picture, description),
      picture.min != null && [
        bars(picture.histogram, `A histogram of ${label}`, "large"),
        picture.height > 1 && styled(h("div", "ramp"), { background: RAMP }),
        styled(
          h(
            "div",
            "note ends",
            h("span", "", `min ${figure(picture.min)}`),
            h("span", "", `max ${figure(picture.max)}`),
          ),
          { marginTop: "2px" },
        ),
        facts([["mean", figure(picture.mean)]]),
      ],
      flaws.map((found, at) =>
        found
          ? h(
              "div",
              "alarm",
              legend([[`rgb(${SPECIAL[at]})`, `${count(found)} ${["NaN", "infinite"][at]}`]]),
            )
          : null,
      ),
      shape.filter((extent) => extent > 1).length > 2 &&
        note("The image is the mean over all axes but the first two."),
    ],
    !picture && note("Not drawn. `wakeline dump` shows it."),
    !array.whole && note("Its values may be a mixture of two moments."),
    array.note && note(array.note),
  );
}

/** @param {Scene} scene @returns {Child} */
export function arrays({ run, index }) {
  const own = run.dumps.filter((dump) => dump.process === index);
  if (!own.length)
    return note(
      `This process dumped no arrays. These did: ${[...new Set(run.dumps.map((it) => who(run.processes[it.process])))].join(", ")}.`,
    );
  const isFlawed = (/** @type {DumpedArray} */ { picture }) =>
    Math.sign((picture?.nan_count ?? 0) + (picture?.inf_count ?? 0));
  return own.map((dump) => [
    h("h2", "", dump.occasion[0].toUpperCase() + dump.occasion.slice(1)),
    h("div", "gallery", dump.arrays.toSorted((a, b) => isFlawed(b) - isFlawed(a)).map(arrayCard)),
    dump.missing.length > 0 &&
      card("Not written", "", facts(dump.missing.map((it) => [it.label, it.why]))),
  ]);
}
