// What the timeline says in words.

import { note } from "#dom";
import { LAUNCHED, OPEN, trackName } from "#lanes";
import { count, instant, time, who } from "#units";

/** A slice's name, and lines about it. @param {Scene} scene @param {Spot} spot */
export function describe({ run, short }, { lane, at }) {
  const { name, kind } = run.traces[lane.process].labels[lane.label[at]];
  const [start, busy] = [lane.start[at], lane.busyBefore[at + 1] - lane.busyBefore[at]];
  const place = `${run.processes.length > 1 ? `${who(run.processes[lane.process])} · ` : ""}${trackName(lane.track)}`;
  const lines = [
    lane.track.kind === "marks" ? "mark" : `${time(busy)} · ${kind}`,
    `at ${instant(start, Math.max(1, busy / 100))} · ${place}`,
  ];
  if (lane.count[at] > 1)
    lines[0] = `${count(lane.count[at])} spans merged, busy for ${time(busy)}; this names the longest`;
  if (lane.flags[at] & LAUNCHED)
    lines.push(`launched ${time(start - lane.launchTime[at])} earlier`);
  if (lane.flags[at] & OPEN) lines.push("never ended");
  return { name: short(name), lines };
}

/** What the timeline does not show exactly. @param {Run} run */
export function caveats(run) {
  const grain = Math.max(...run.traces.map((it) => it.grain_ns));
  const folded = Math.max(
    ...run.processes.map((it) => (it.folded_until_ns ? it.start_ns + it.folded_until_ns : 0)),
  );
  const error = Math.max(0, ...run.clocks.map((it) => it.error_ns ?? 0));
  return [
    folded > run.from_ns &&
      note(
        `Events before ${time(folded)} are kept only as totals. A larger --max-size keeps more.`,
      ),
    grain > 0 &&
      note(
        `Spans within ${time(grain)} of each other are merged. wakeline view --from, --to and --rank give full detail for a part.`,
      ),
    run.process_count > run.processes.length &&
      note(
        `${run.processes.length} of ${count(run.process_count)} processes are shown. Choose others with --rank.`,
      ),
    error > 0 && note(`Hosts' clocks may be out by ${time(error)}.`),
  ];
}
