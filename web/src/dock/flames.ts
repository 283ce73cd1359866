// The flame graph of the selected range, with each VM at the top.

import type { App } from "../app";
import { type Child, fill, h, hideTip, notice, rested, showTip, Slot } from "../dom";
import { count, share } from "../format";
import { css, type Ink } from "../theme";
import type { Flames, Frame } from "../types";

const ROW = 20;
/** Frames narrower than this share of the width are left out. */
const FINEST = 0.001;

type Placed = Frame & { start: number; ink: Ink };

function place({ trace }: App, frames: Frame[]): Placed[] {
  const next = [0];
  let ink = "host0";
  return frames.map((frame) => {
    const start = next[frame.depth] ?? 0;
    next[frame.depth] = start + frame.total;
    next[frame.depth + 1] = start;
    if (frame.depth === 0) {
      const isCalled = ({ label, vm }: { label: string; vm: number | null }): boolean =>
        [label, label.replace(/ \(\w+ \d+\)$/, ""), `VM ${vm}`].includes(frame.name);
      const own = frame.is_vm
        ? trace.groupInks[trace.layout.groups.findIndex(isCalled)]
        : "blocked";
      ink = own ?? "host0";
    }
    return { ...frame, start, ink };
  });
}

/** A tint of the VM's colour that depends on the name, to tell neighbours apart. */
function tint({ name, depth, ink }: Placed): string {
  const hash = [...name].reduce(
    (hash, character) => (hash * 31 + character.charCodeAt(0)) % 997,
    7,
  );
  return `color-mix(in srgb, ${css(ink)} ${depth === 0 ? 55 : 22 + (hash % 5) * 5}%, var(--panel))`;
}

function graph(app: App, profile: Flames): Child {
  const frames = place(app, profile.frames);
  const unit = profile.counts_exits ? "exits" : "samples";
  const area = h("div", { class: "flames" });
  const all = { start: 0, total: profile.total, depth: -1 };
  const reset = h("button", { class: "tool", onclick: () => draw(all) }, "Show all");
  const draw = (focus: { start: number; total: number; depth: number }): void => {
    const inside = (frame: Placed): boolean =>
      frame.start < focus.start + focus.total &&
      frame.start + frame.total > focus.start &&
      frame.total >= focus.total * FINEST;
    const shown = frames.filter(inside);
    const box = (frame: Placed): HTMLElement => {
      const figures = `${count(frame.total)} ${unit}, ${share(frame.total, profile.total)}`;
      const part = Math.min(1, frame.total / focus.total);
      return h(
        "button",
        {
          class: frame.depth < focus.depth && "above",
          "aria-label": `${frame.name}: ${figures}`,
          "data-frame": frame === focus ? "focus" : "",
          tabindex: part < 0.02 ? -1 : 0,
          style: {
            left: `${(100 * Math.max(0, frame.start - focus.start)) / focus.total}%`,
            width: `${100 * part}%`,
            top: `${frame.depth * ROW}px`,
            background: tint(frame),
          },
          onclick: () => draw(frame === focus ? all : frame),
          onmousemove: (event: MouseEvent) =>
            showTip(
              event,
              h("b", {}, frame.name),
              h("div", { class: "aside" }, `${figures}; ${count(frame.own)} of its own`),
            ),
          onmouseleave: hideTip,
        },
        part > 0.015 && frame.name,
      );
    };
    hideTip();
    fill(area, shown.map(box));
    area.style.height = `${shown.reduce((deepest, frame) => Math.max(deepest, frame.depth + 1), 0) * ROW}px`;
    area.querySelector<HTMLElement>("[data-frame=focus]")?.focus({ preventScroll: true });
    reset.style.visibility = focus === all ? "hidden" : "";
  };
  draw(all);
  const notes = [
    profile.counts_exits &&
      "The trace has no samples: this shows where guests exit, not where their time goes.",
    profile.unnamed > profile.samples / 2 && "For names, pass --symbols VM=FILE.",
  ];
  const total = h("b", { "data-fact": "samples" }, `${count(profile.samples)} ${unit}`);
  const where = [
    app.store.state.range ? "in the range" : "in all",
    profile.idle > 0 && `${count(profile.idle)} more idle`,
    profile.unknown > 0 && `${count(profile.unknown)} more missed (UNKNOWN)`,
  ];
  return [
    h(
      "header",
      {},
      h(
        "span",
        {},
        total,
        ` ${where.filter(Boolean).join(", ")}. `,
        h("span", { class: "aside" }, notes.filter(Boolean).join(" ")),
      ),
      reset,
    ),
    area,
  ];
}

export function flames(app: App): HTMLElement {
  const { store, source } = app;
  const slot = new Slot(h("div", { class: "answer profile" }));
  let shown = "";
  store.watch(["range", "dock", "pane"], () => {
    const { range, dock, pane } = store.state;
    if (pane !== "timeline" || dock !== "profile" || shown === (shown = JSON.stringify(range)))
      return;
    void slot.load("Counting stacks…", async (signal) => {
      await rested(signal);
      const profile = await source.profile(range, signal);
      const empty = `This ${range ? "range" : "trace"} has no samples, and no guest exit with a program counter.`;
      return profile.total > 0 ? graph(app, profile) : notice("empty", empty);
    });
  });
  return slot.element;
}
