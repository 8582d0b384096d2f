// Memory over time in each space, stacked by label.

import { chart, ruler, ticks } from "#canvas";
import { SERIES, theme } from "#colours";
import { area, spaceName, sum, valueAt } from "#curves";
import { card, h, legend, note, table } from "#dom";
import { showTip } from "#tooltip";
import { bytes, count, counted, instant, time } from "#units";

const LEFT = 70;

/** @param {Scene} scene @param {MemoryCurve} curve */
function stack({ run, process }, { labels, points }) {
  const until = process.start_ns + process.wall_ns;
  const first = points.find(([, held]) => sum(held) > 0)?.[0] ?? 0;
  const from = Math.max(
    run.from_ns,
    process.start_ns + (process.folded_until_ns ?? 0),
    first - (until - first) / 30,
  );
  const range = { from, to: Math.max(from + 1, Math.min(run.to_ns, until)) };
  const most = Math.max(1, ...points.map(([, held]) => sum(held)));
  const bands = points[0][1]
    .map((_, at) => ({
      at,
      name: labels[at] ?? "others",
      colour: at < labels.length ? SERIES[at] : theme().wait,
    }))
    .filter(({ at }) => points.some(([, held]) => held[at] > 0));
  const { canvas } = chart("Bytes by label over time", 250, (pen, width, height) => {
    const box = { left: LEFT, top: 10, width: width - LEFT, height: height - 36 };
    const { line, dim } = theme();
    pen.textAlign = "right";
    const unit = 1024 ** Math.floor(Math.log2(Math.max(1, most)) / 10);
    for (const value of ticks({ from: 0, to: (10 * most) / unit }, 5).values.map(
      (it) => (it * unit) / 10,
    )) {
      const y = Math.round(box.top + box.height * (1 - value / most));
      pen.fillStyle = line;
      pen.fillRect(LEFT, y, box.width, 1);
      pen.fillStyle = dim;
      pen.fillText(bytes(value), LEFT - 8, y);
    }
    for (const { at, colour } of bands.toReversed()) {
      area(
        pen,
        points.map(([when, held]) => [when, sum(held.slice(0, at + 1))]),
        most,
        range,
        until,
        box,
      );
      pen.fillStyle = colour;
      pen.fill();
    }
    ruler(pen, range, LEFT, box.width, height - 14);
  });
  canvas.onpointermove = (event) => {
    const when =
      range.from +
      (Math.max(0, event.offsetX - LEFT) / (canvas.clientWidth - LEFT)) * (range.to - range.from);
    const held = valueAt(points, when) ?? [];
    const lines = bands
      .toReversed()
      .map(({ at, name }) => held[at] > 0 && `${name}: ${bytes(held[at])}`);
    showTip(
      event,
      `${bytes(sum(held))} at ${instant(when, (range.to - range.from) / 1000)}`,
      ...lines,
    );
  };
  return [canvas, legend(bands.map(({ colour, name }) => [colour, name.slice(0, 80)]))];
}

/** @param {string} title @param {Holding[]} held */
function holdings(title, held) {
  const cells = (/** @type {Holding} */ it) => [
    h("span", "name", h("span", { title: it.label }, it.label)),
    count(it.count),
    bytes(it.bytes),
  ];
  return held.length
    ? table([title, "allocations", "size"], held.slice(0, 10).map(cells))
    : note(`Nothing ${title}.`);
}

/** @param {Scene} scene @returns {Child} */
export function memory(scene) {
  if (!scene.process.memory.length) return note("This process recorded no allocations.");
  return scene.process.memory
    .toSorted((a, b) => b.peak_bytes - a.peak_bytes)
    .map((space) => {
      const curve = scene.trace.memory.find((it) => spaceName(it) === spaceName(space));
      return card(
        spaceName(space),
        `peak ${bytes(space.peak_bytes)} at ${time(scene.process.start_ns + space.peak_at_ns)} · ${counted(space.allocations, "allocation")}`,
        curve && stack(scene, curve),
        h(
          "div",
          "columns",
          holdings("held at the peak", space.at_peak),
          holdings("held at the end", space.live),
        ),
      );
    });
}
