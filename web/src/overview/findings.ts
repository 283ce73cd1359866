// What `why` found.

import { type App, showDelay, showTrack } from "../app";
import { type Child, h, notice, swatch } from "../dom";
import { counted, share } from "../format";
import { css, type Ink } from "../theme";
import type { Cause, Delay, Findings, Pattern } from "../types";
import { card, link, someOf, stack, table, trackLink } from "../widgets";

/** A task's time has the task's colour, whether it ran or was worked for. */
function causeInk({ trace }: App, cause: Cause, victim: string | null): Ink {
  const own: Record<string, Ink> = {
    irq: "interrupt",
    device: "vmm",
    switch: "hypervisor",
    idle: "idle",
    blocked: "blocked",
    offline: "offline",
    unknown: "unknown",
  };
  const ofVictim: Record<string, Ink> = {
    exit: "hypervisor",
    user_space: "vmm",
    polling: "blocked",
  };
  return (
    own[cause.kind] ??
    (cause.label === victim ? ofVictim[cause.kind] : undefined) ??
    trace.inkOf(trace.trackCalled(cause.label))
  );
}

function causeStack(app: App, delay: Delay): HTMLElement {
  return stack(
    delay.causes.map((cause) => [causeInk(app, cause, delay.label), cause.ticks]),
    delay.duration,
  );
}

function badge(alarm: boolean): Child {
  return alarm && h("span", { class: "badge" }, "Alarm");
}

/** A delay with all of its causes. */
export function explanation(app: App, delay: Delay): HTMLElement {
  const via = (cause: Cause): Child =>
    cause.via.length > 0 &&
    h(
      "span",
      { class: "aside" },
      `, while it waited for ${cause.via.map((who) => who.label).join(", and that for ")}`,
    );
  return h(
    "section",
    { class: "explanation" },
    h("h3", {}, badge(delay.alarm), delay.text),
    causeStack(app, delay),
    table([">share", ">time", "cause"], delay.causes, (cause) => [
      share(cause.ticks, delay.duration),
      app.trace.clock.duration(cause.ticks),
      [swatch(css(causeInk(app, cause, delay.label))), cause.text, via(cause)],
    ]),
  );
}

function delayItem(app: App, delay: Delay): HTMLElement {
  const [main] = delay.causes;
  return h(
    "li",
    {},
    h(
      "button",
      { class: "finding", onclick: () => showDelay(app, delay) },
      h("span", { class: "what" }, badge(delay.alarm), delay.text),
      h("span", { class: "when" }, app.trace.clock.offset(delay.start)),
      h("span", { class: "aside" }, main && `${share(main.ticks, delay.duration)}: ${main.text}`),
      causeStack(app, delay),
    ),
  );
}

function patternItem(app: App, pattern: Pattern): HTMLElement {
  const { trace, store } = app;
  const { start } = pattern;
  const task = trace.trackCalled(pattern.label, start ?? Infinity);
  const track = task ?? trace.trackOfCpu(pattern.cpu) ?? 0;
  const onclick = (): void => {
    if (start === null) return showTrack(app, track);
    // The start of a storm, or of the worst wait.
    const margin = pattern.span ?? (trace.bounds.until - trace.bounds.from) / 100;
    const range = pattern.span ? { from: start, until: start + pattern.span } : null;
    const pick = { track, start, end: start, task: range ? undefined : task };
    store.go({
      pane: "timeline",
      dock: "details",
      find: "",
      view: { from: start - margin / 2, until: start + margin * 1.5 },
      pick,
      range,
    });
  };
  return h(
    "li",
    {},
    h(
      "button",
      { class: "finding", onclick },
      h("span", { class: "pattern" }, badge(pattern.alarm), pattern.text),
    ),
  );
}

export function findingsCard(app: App, why: Findings): HTMLElement {
  const limit = why.threshold === null ? null : app.trace.clock.duration(why.threshold);
  const patterns = why.patterns.filter((pattern) => pattern.alarm).length;
  const alarms = [
    why.alarms > patterns && `${counted(why.alarms - patterns, "delay")} of ${limit} or more`,
    patterns > 0 && counted(patterns, "known pattern"),
  ].filter(Boolean);
  const verdict = alarms.join(" and ") || (limit && why.kinds.length ? "No alarm" : "");
  const main = why.main_cause;
  const [first, second] = [h("ul", { class: "findings" }), h("ul", { class: "findings delays" })];
  return card(
    "findings",
    "Findings",
    h("span", { class: why.alarms ? "verdict bad" : "verdict good" }, verdict),
    main &&
      why.alarms > 0 &&
      h(
        "p",
        { class: "lead" },
        "Biggest cause: ",
        h("b", {}, main.label),
        ` lost ${share(main.cause.ticks, why.duration)} of the time while ${main.cause.text}.`,
      ),
    first,
    someOf(why.patterns, Math.max(1, Math.min(patterns, 3)), first, (pattern) =>
      patternItem(app, pattern),
    ),
    second,
    someOf(why.delays, 5, second, (delay) => delayItem(app, delay)),
    why.patterns.length + why.delays.length === 0 && notice("empty", "This trace shows no delay."),
  );
}

export function rankingCard(app: App, why: Findings): Child {
  const { trace } = app;
  return (
    why.ranking.length > 0 &&
    card(
      "ranking",
      "Who delays whom",
      null,
      table(["task", ">lost", ">of the time", "while"], why.ranking, ({ label, cause }) => {
        const worst = why.delays.find(
          (it) => it.label === label && it.causes[0]?.text.startsWith(cause.text),
        );
        const lost = trace.clock.duration(cause.ticks);
        return [
          trackLink(app, trace.trackCalled(label), label ?? ""),
          worst ? link(lost, "Show the worst case", () => showDelay(app, worst)) : lost,
          share(cause.ticks, why.duration),
          [swatch(css(causeInk(app, cause, label))), cause.text],
        ];
      }),
    )
  );
}
