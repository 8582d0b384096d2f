// The box that follows the pointer.

import { byId, fill, h, note } from "#dom";

export function hideTip() {
  byId("tooltip").hidden = true;
}

/** @param {MouseEvent} event @param {string} title @param {Child[]} lines */
export function showTip(event, title, ...lines) {
  const tip = byId("tooltip");
  fill(
    tip,
    h("p", "", h("b", "", title.slice(0, 400))),
    lines.map((line) => line && note(line)),
  );
  tip.hidden = false;
  const below = event.clientY + 16;
  tip.style.left = `${Math.max(0, Math.min(event.clientX + 14, innerWidth - tip.offsetWidth - 20))}px`;
  tip.style.top = `${below + tip.offsetHeight > innerHeight ? below - tip.offsetHeight - 28 : below}px`;
}
