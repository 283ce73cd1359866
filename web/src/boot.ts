// The boot waterfall: each checkpoint, and how long it took to get there.

import type { App } from "./app";
import { type Child, h, notice, Slot, swatch } from "./dom";
import { counted, share } from "./format";
import { reveal } from "./navigate";
import { css, VM_INKS } from "./theme";
import type { Step, Waterfall } from "./types";
import { card, link, table } from "./widgets";

function waterfall(app: App, { steps, duration, missing }: Waterfall): Child {
  const { trace } = app;
  const { clock } = trace;
  const stages = [...new Set(steps.map((step) => step.stage))];
  const colour = (step: Step): string => css(`vm${stages.indexOf(step.stage) % VM_INKS}`);
  const percent = (ticks: number): string => `${(99.5 * ticks) / Math.max(1, duration)}%`;
  const show = (step: Step) => (): void =>
    reveal(app, {
      track: trace.trackOfCpu(step.cpu) ?? 0,
      start: Math.max(0, step.time - step.took),
      end: step.time,
    });
  return card(
    "boot",
    `${counted(steps.length, "checkpoint")} in ${clock.duration(duration)}`,
    missing > 0 && h("span", { class: "verdict bad" }, `${counted(missing, "checkpoint")} missing`),
    steps.length === 0 && notice("empty", "This part of the trace has no checkpoint."),
    table(
      ["checkpoint", "stage", ">CPU", ">at", ">took", ">share", ""],
      steps,
      (step) => [
        link(step.name, "Show this step on the timeline", show(step)),
        [swatch(colour(step)), step.stage],
        String(step.cpu),
        clock.duration(step.elapsed),
        clock.duration(step.took),
        share(step.took, duration),
        h(
          "div",
          { class: "stack" },
          h("span", {
            style: {
              marginLeft: percent(step.elapsed - step.took),
              width: percent(step.took),
              background: colour(step),
            },
          }),
        ),
      ],
      200,
    ),
  );
}

export function boot(app: App): HTMLElement {
  const slot = new Slot(h("div", { class: "overview waterfall", tabindex: -1 }));
  let isAsked = false;
  app.store.watch(["pane"], () => {
    if (app.store.state.pane !== "boot" || isAsked) return;
    isAsked = true;
    void slot.load("Reading the trace…", async () => waterfall(app, await app.source.boot()));
  });
  return slot.element;
}
