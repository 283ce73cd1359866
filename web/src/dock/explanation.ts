// Why a selection took so long. Every task, CPU and cause in it leads to its track.

import type { App } from "../app";
import { type Child, h, notice, sentence, swatch } from "../dom";
import { share } from "../format";
import {
  type Explanation,
  type Inspection,
  isCondition,
  isSleep,
  type Loss,
  trackOfCause,
} from "../inspector";
import { causeInk } from "../looks";
import { reveal, showDelay, showTrackDuring } from "../navigate";
import { lengthOf } from "../spans";
import type { Pick } from "../state";
import { holdersIn, statesIn, type Surroundings } from "../surroundings";
import { css } from "../theme";
import { RUNNING } from "../trace";
import type { Cause, Delay } from "../types";
import { badge, link, stack, table, trackLink } from "../widgets";
import { waker } from "./facts";

export function causeStack({ trace }: App, delay: Loss): HTMLElement {
  return stack(
    delay.causes.map((cause) => [causeInk(trace, cause, delay.task), cause.ticks]),
    delay.duration,
  );
}

/** Where a cause lies, if the trace has a guest. */
export function tags({ trace }: App, cause: Cause): Child {
  const hasGuests = trace.layout.groups.some((group) => group.kind === "guest");
  return hasGuests && h("span", { class: "tag" }, cause.in_guest ? "guest" : "host");
}

function causeCell(app: App, cause: Cause, delay: Loss): Child {
  const track = trackOfCause(app, cause, delay);
  const text = [swatch(css(causeInk(app.trace, cause, delay.task))), cause.text];
  // Consecutive causes often share their chain, which is then named once.
  const above = delay.causes[delay.causes.indexOf(cause) - 1];
  const isRepeated = JSON.stringify(above?.via) === JSON.stringify(cause.via);
  const via = (isRepeated ? [] : cause.via).map((party, index) => [
    index === 0 ? ", while it waited for " : ", and that for ",
    trackLink(app, party.track, party.label, (track) => showTrackDuring(app, track, delay)),
  ]);
  const layer = isCondition(cause) ? "conditions" : undefined;
  const title = `Show ${app.trace.labelOf(track)} at this time`;
  return [
    app.trace.isDrawn(track)
      ? link(text, title, () => showTrackDuring(app, track, delay, layer))
      : text,
    via.length > 0 && h("span", { class: "aside" }, via),
    tags(app, cause),
  ];
}

function delaySection(app: App, delay: Delay, pick: Pick): HTMLElement {
  const isSelected = delay.start === pick.start && delay.end === pick.end;
  const text = sentence(delay.text);
  const title = isSelected ? text : link(text, "Select this delay", () => showDelay(app, delay));
  return causesSection(app, delay, title);
}

function causesSection(app: App, delay: Loss, title: Child): HTMLElement {
  return h(
    "section",
    { class: "explanation" },
    h("h3", {}, badge(delay.alarm), title),
    causeStack(app, delay),
    table([">share", ">time", "cause"], delay.causes, (cause) => [
      share(cause.ticks, delay.duration),
      app.trace.clock.duration(cause.ticks),
      causeCell(app, cause, delay),
    ]),
  );
}

/** The sleeps and waits of a task within some time. */
async function timeOffCpu(
  app: App,
  task: number,
  during: { start: number; end: number },
): Promise<Child> {
  const { trace } = app;
  const spans = (await statesIn(app, task, during)).filter(({ key }) => (key & 7) !== RUNNING);
  if (spans.length === 0) return null;
  spans.sort((a, b) => lengthOf(b) - lengthOf(a));
  return h(
    "section",
    { class: "meanwhile", "data-card": "off-cpu" },
    h("h3", {}, "Its time off the CPU"),
    table([">from", ">length", "state"], spans, (span) => [
      trace.clock.offset(span.start),
      trace.clock.duration(lengthOf(span)),
      link(
        [swatch(css(trace.ink("states", span.key, task))), trace.name("states", span.key)],
        "Select it",
        () => reveal(app, { ...span, track: task, kind: "states", task }),
      ),
    ]),
  );
}

/** Who had the CPU that a waiting task got in the end. */
async function heldMeanwhile(app: App, cpu: number, pick: Pick): Promise<Child> {
  const { trace } = app;
  const length = lengthOf(pick);
  const holders = await holdersIn(app, cpu, { from: pick.start, until: pick.end });
  const rows = holders.map(([key, ticks]): [Child, number] => [
    trackLink(app, trace.trackOfHolder(key), trace.name("holders", key), (track) =>
      showTrackDuring(app, track, pick),
    ),
    ticks,
  ]);
  const idle = rows.reduce((rest, [, ticks]) => rest - ticks, length);
  if (idle >= 1) rows.push([[swatch(css("idle")), "nobody: it was idle"], idle]);
  rows.sort((a, b) => b[1] - a[1]);
  const title = `${trace.labelOf(pick.track)} waited ${trace.clock.duration(length)} for ${trace.labelOf(cpu)}`;
  return h(
    "section",
    { class: "meanwhile", "data-card": "holders" },
    h("h3", {}, sentence(title)),
    table([">share", ">time", "who held that CPU"], rows, ([who, ticks]) => [
      share(ticks, length),
      trace.clock.duration(ticks),
      who,
    ]),
  );
}

function sleep(app: App, pick: Pick, surroundings: Surroundings): Child {
  const { trace } = app;
  const state = trace.name("states", pick.key ?? 0);
  const title = `${trace.labelOf(pick.track)} spent ${trace.clock.duration(lengthOf(pick))} ${state}`;
  return h(
    "section",
    { class: "meanwhile", "data-card": "sleep" },
    h("h3", {}, sentence(title)),
    h(
      "p",
      {},
      surroundings.wake
        ? ["It was woken by ", waker(app, surroundings), "."]
        : "The trace does not say what ended that.",
    ),
  );
}

/** What is known of a selection without a pass over the trace. */
export async function fromTheIndex(
  app: App,
  pick: Pick,
  surroundings: Surroundings,
): Promise<Child> {
  const { task, cpu } = surroundings;
  if (isSleep(pick)) return sleep(app, pick, surroundings);
  if (cpu !== undefined) return heldMeanwhile(app, cpu, pick);
  return task !== undefined && timeOffCpu(app, task, pick);
}

function whyNoDelay({ source }: App, { caveats }: Explanation): Child {
  const reasons = source.exported
    ? ["This report explains only its findings. Open the trace with hvtrace view for the others."]
    : ["This is not counted as a delay.", ...caveats.map((caveat) => caveat.text)];
  return h("p", { class: "reasons aside" }, reasons.join(" "));
}

export async function explanation(app: App, inspection: Inspection): Promise<Child> {
  const { pick } = inspection;
  const surroundings = await inspection.surroundings;
  const explained = await inspection.explanation;
  if (!explained) return hint();
  if (explained.loss) return causesSection(app, explained.loss, sentence(explained.loss.text));
  const [first] = explained.delays;
  if (!first) {
    return [
      await fromTheIndex(app, pick, surroundings),
      !isSleep(pick) && whyNoDelay(app, explained),
    ];
  }
  const { task } = surroundings;
  const isExit = first.kind === "long_exit" && task !== undefined;
  return [
    explained.delays.map((delay) => delaySection(app, delay, pick)),
    isExit && (await timeOffCpu(app, task, first)),
  ];
}

export function hint(): Child {
  return notice(
    "empty",
    "Click a wait to see why it took so long, or drag over a range for its statistics.",
  );
}
