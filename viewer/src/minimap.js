// The strip above the timeline: the whole run's activity, and the part that is in sight.

import { chart } from "#canvas";
import { theme } from "#colours";
import { sum } from "#curves";
import { firstFrom } from "#lanes";
import { GUTTER } from "#paint";

const BINS = 400;

/** How many slices touch each of some equal parts of the run. @param {Lane[]} lanes @param {Interval} whole */
function activity(lanes, { from, to }) {
  const edge = (/** @type {number} */ bin) => from + ((to - from) * bin) / BINS;
  return Array.from({ length: BINS }, (_, bin) =>
    sum(lanes.map((lane) => firstFrom(lane.start, edge(bin + 1)) - firstFrom(lane.end, edge(bin)))),
  );
}

/** Leaves out a start or an end in which next to nothing was recorded, such as loading a runtime. @param {Lane[]} lanes @param {Interval} whole */
export function busyStretch(lanes, whole) {
  const counts = activity(lanes, whole);
  const negligible = sum(counts) / 100;
  /** @param {number[]} bins */
  const quiet = (bins) => {
    let [at, seen] = [0, bins[0]];
    while (seen < negligible) seen += bins[++at];
    return at > BINS / 5 ? at - 1 : 0;
  };
  const bin = (whole.to - whole.from) / BINS;
  return {
    from: whole.from + quiet(counts) * bin,
    to: whole.to - quiet(counts.toReversed()) * bin,
  };
}

/** @param {Lane[]} lanes @param {Interval} whole @param {Interval} range @param {(time: number) => void} centreOn */
export function minimap(lanes, whole, range, centreOn) {
  const counts = activity(lanes, whole).map(Math.sqrt);
  const most = Math.max(1, ...counts);
  const strip = chart("Activity over the whole run", 40, (pen, width, height) => {
    const { dim, stripe, accent } = theme();
    const [room, top] = [width - GUTTER, 12];
    const x = (/** @type {number} */ time) =>
      GUTTER + (room * (time - whole.from)) / (whole.to - whole.from);
    pen.fillStyle = stripe;
    pen.fillRect(GUTTER, top, room, height - top);
    pen.fillStyle = dim;
    pen.fillText("whole run", 6, (top + height) / 2);
    pen.beginPath();
    for (const [bin, count] of counts.entries())
      pen.rect(
        GUTTER + (bin * room) / BINS,
        height,
        room / BINS,
        (-count / most) * (height - top - 4),
      );
    pen.globalAlpha = 0.45;
    pen.fill();
    pen.beginPath();
    pen.rect(
      x(range.from),
      top + 0.5,
      Math.max(2, x(range.to) - x(range.from) - 1),
      height - top - 1,
    );
    Object.assign(pen, { fillStyle: accent, strokeStyle: accent, globalAlpha: 0.15 });
    pen.fill();
    pen.globalAlpha = 1;
    pen.stroke();
  });
  /** @param {PointerEvent} event */
  const follow = ({ buttons, offsetX }) => {
    if (buttons && offsetX >= GUTTER)
      centreOn(
        whole.from +
          ((whole.to - whole.from) * (offsetX - GUTTER)) / (strip.canvas.clientWidth - GUTTER),
      );
  };
  Object.assign(strip.canvas, { onpointerdown: follow, onpointermove: follow });
  return strip;
}
