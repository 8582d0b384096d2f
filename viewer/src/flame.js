// The tree of regions, each as wide as its time. Its boxes are buttons, so keys reach them.

import { sum } from "#curves";
import { card, fill, h, note, styled } from "#dom";
import { hideTip, showTip } from "#tooltip";
import { counted, percent, time } from "#units";

const ROW = 26;
const NARROWEST = 0.001;

/** @param {Scene} scene @returns {Child} */
export function flame(scene) {
  const { tree, gpus } = scene.process;
  /** @type {Map<Maybe<TreeNode>, TreeNode[]>} */
  const children = new Map([null, ...tree].map((node) => [node, []]));
  const parentOf = (/** @type {TreeNode} */ node) =>
    node.parent == null ? null : tree[node.parent];
  for (const node of tree) children.get(parentOf(node))?.push(node);
  const graph = h("div", { className: "flame", onpointerleave: hideTip });
  const measure = h(
    "select",
    { ariaLabel: "Measure", hidden: !gpus.length, onchange: () => draw(null) },
    h("option", "", "Wall time"),
    h("option", "", "Time on the GPU"),
  );

  const unmarked = h("input", { type: "checkbox", checked: true, onchange: () => draw(null) });
  const isLeftOut = (/** @type {TreeNode} */ node) => node.kind === "unmarked" && !unmarked.checked;

  /** @param {Maybe<TreeNode>} focus */
  function draw(focus) {
    const own = (/** @type {TreeNode} */ node) =>
      measure.selectedIndex
        ? (node.device_total_ns ?? 0)
        : isLeftOut(node)
          ? 0
          : node.wall_total_ns;
    const total = sum(children.get(null)?.map(own) ?? []);
    const size = (/** @type {Maybe<TreeNode>} */ node) => (node ? own(node) : total);
    /** @type {HTMLElement[]} */
    const boxes = [];
    let deepest = 0;
    /** @param {Maybe<TreeNode>} node @param {number} depth @param {number} left @param {number} width */
    const box = (node, depth, left, width) => {
      const name = node ? scene.short(node.name) : "all";
      const about = `${time(size(node))} · ${percent(size(node) / total)}`;
      const { fill: background, ink: color } = node
        ? scene.colour(node)
        : { fill: "var(--region)", ink: "inherit" };
      const button = h(
        "button",
        {
          onclick: () => draw(node)?.focus(),
          onpointermove: (event) =>
            showTip(event, name, about, node && `${node.kind} · ${counted(node.count, "call")}`),
          ariaLabel: `${name}, ${about}`,
        },
        width > 0.02 && `${name} · ${time(size(node))}`,
      );
      boxes.push(
        styled(button, {
          background,
          color,
          top: `${depth * ROW}px`,
          left: `${left * 100}%`,
          width: `${width * 100}%`,
        }),
      );
      deepest = Math.max(deepest, depth);
    };
    /** @param {Maybe<TreeNode>} node @param {number} depth @param {number} left */
    const descend = (node, depth, left) => {
      let at = left;
      for (const child of children.get(node)?.toSorted((a, b) => own(b) - own(a)) ?? []) {
        const width = own(child) / size(focus);
        if (!(width >= NARROWEST) || depth > 500) break;
        box(child, depth, at, width);
        descend(child, depth + 1, at);
        at += width;
      }
    };
    const above = [focus];
    while (above[0]) above.unshift(parentOf(above[0]));
    for (const [depth, node] of above.entries()) box(node, depth, 0, 1);
    descend(focus, above.length, 0);
    fill(styled(graph, { height: `${(deepest + 1) * ROW}px` }), boxes);
    return boxes[above.length - 1];
  }

  draw(null);
  return card(
    "Flame graph",
    "",
    h(
      "div",
      "tools",
      measure,
      h("label", "", unmarked, " unmarked time"),
      note("Each box is as wide as its time, with its children's. Choose one to widen it."),
    ),
    graph,
  );
}
