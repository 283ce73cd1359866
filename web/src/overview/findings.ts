// What `why` found.

import type { App } from "../app";
import { causeStack, tags } from "../dock/explanation";
import { type Child, h, sentence, swatch } from "../dom";
import { count, share } from "../format";
import { causeInk } from "../looks";
import { reveal, showDelay, showRange, showTrack, showWorst } from "../navigate";
import { css } from "../theme";
import type { Blame, Delay, Finding, Findings, Pattern, Verdict } from "../types";
import { badge, card, link, someOf, table } from "../widgets";

const VERDICT_STYLES: Record<Verdict, string> = { alarm: "bad", no_alarm: "good", cannot_tell: "" };

/** Groups items by a key. The groups, and the items of each, keep their order. */
function groupBy<T>(items: T[], keyOf: (item: T) => unknown[]): T[][] {
  const groups = new Map<string, T[]>();
  for (const item of items) {
    const key = JSON.stringify(keyOf(item));
    groups.set(key, [...(groups.get(key) ?? []), item]);
  }
  return [...groups.values()];
}

/** Delays have one cause if the same task is to blame, or the same thing held up one VM. */
function mainCauseOf({ trace }: App, { task, causes: [main], alarm }: Delay): unknown[] {
  const culprit = main?.task?.label === task.label ? undefined : main?.task?.label;
  return culprit
    ? [alarm, culprit]
    : [alarm, main?.kind, main?.name, trace.groupOf[task.track ?? -1]];
}

/** The worst of some findings with one cause, and a button that unfolds the others. */
function folded([worst, ...others]: HTMLElement[]): HTMLElement {
  const rest = h("div", { class: "folded", hidden: true }, others);
  const text = `${count(others.length)} more with this cause`;
  const button = h("button", { class: "more", "aria-expanded": "false" }, text);
  button.addEventListener("click", () => {
    rest.hidden = !rest.hidden;
    button.setAttribute("aria-expanded", String(!rest.hidden));
  });
  return h("li", {}, worst, others.length > 0 && [button, rest]);
}

function delayButton(app: App, delay: Delay): HTMLElement {
  const { clock } = app.trace;
  const [main] = delay.causes;
  return h(
    "button",
    {
      class: "finding",
      onclick: () => showDelay(app, delay),
      "data-figure": clock.duration(delay.duration),
    },
    h("span", { class: "what" }, badge(delay.alarm), sentence(delay.text)),
    h("span", { class: "when" }, clock.offset(delay.start)),
    h("span", { class: "aside" }, main && `${share(main.ticks, delay.duration)}: ${main.text}`),
    causeStack(app, delay),
  );
}

function showPattern(app: App, { task, cpu, storm, worst }: Pattern): void {
  const track = task?.track ?? app.trace.trackOfCpu(cpu) ?? 0;
  if (worst) reveal(app, { ...worst, track, task: task?.track ?? undefined });
  else if (storm)
    showRange(app, { from: storm.start, until: Math.max(storm.end, storm.start + 1) }, track);
  else showTrack(app, track);
}

function patternButton(app: App, pattern: Pattern): HTMLElement {
  return h(
    "button",
    { class: "finding", onclick: () => showPattern(app, pattern) },
    h("span", { class: "pattern" }, badge(pattern.alarm), sentence(pattern.text)),
  );
}

function findingButton(app: App, { blame, text, advice }: Finding): HTMLElement {
  const ink = causeInk(app.trace, blame.cause, blame.task);
  return h(
    "button",
    { class: "finding", title: "Show the worst case", onclick: () => showWorst(app, blame) },
    h("span", { class: "pattern" }, swatch(css(ink)), sentence(text), tags(app, blame.cause)),
    advice !== null && h("span", { class: "pattern aside" }, advice),
  );
}

/** The lines after an alarm's first only repeat the findings that follow. */
function headline({ verdict, headline }: Findings): Child {
  const [first = "", ...others] = headline;
  return [
    h("p", { class: `lead verdict ${VERDICT_STYLES[verdict]}` }, sentence(first)),
    verdict !== "alarm" && others.map((line) => h("p", { class: "lead aside" }, sentence(line))),
  ];
}

/** A row's task, which leads to the delay in which it lost most to the row's cause. */
function worstLink(app: App, row: Blame): Child {
  const { track, label } = row.task;
  if (!row.worst || !app.trace.isDrawn(track)) return label;
  const text = [swatch(css(app.trace.inkOf(track))), label];
  return link(text, `Show the worst case of ${label}`, () => showWorst(app, row));
}

export function findingsCard(app: App, why: Findings): HTMLElement {
  const patterns = groupBy(why.patterns, ({ kind, alarm, culprit }) => [kind, alarm, culprit]);
  const delays = groupBy(why.delays, (delay) => mainCauseOf(app, delay));
  const alarms = patterns.filter(([first]) => first?.alarm).length;
  const causeList = h("ul", { class: "findings causes" });
  const patternList = h("ul", { class: "findings patterns" });
  const delayList = h("ul", { class: "findings delays" });
  return card(
    "findings",
    "Findings",
    null,
    headline(why),
    causeList,
    someOf(why.findings, 3, causeList, (finding) => h("li", {}, findingButton(app, finding))),
    patternList,
    someOf(patterns, Math.max(1, Math.min(alarms, 3)), patternList, (group) =>
      folded(group.map((pattern) => patternButton(app, pattern))),
    ),
    delays.length > 0 && h("h3", { class: "subheading" }, "Worst delays"),
    delayList,
    someOf(delays, 3, delayList, (group) => folded(group.map((delay) => delayButton(app, delay)))),
  );
}

export function rankingCard(app: App, why: Findings): Child {
  const { trace } = app;
  if (why.ranking.length === 0) return null;
  return card(
    "ranking",
    "Who delays whom",
    null,
    table(["task", ">lost", ">of the time", "while"], why.ranking, (row) => [
      worstLink(app, row),
      trace.clock.duration(row.cause.ticks),
      share(row.cause.ticks, why.duration),
      [
        swatch(css(causeInk(trace, row.cause, row.task))),
        sentence(row.cause.text),
        tags(app, row.cause),
      ],
    ]),
  );
}
