// What is selected: a range's statistics, or a span and the explanation of its wait.

import type { App } from "../app";
import { type Child, h, notice, Slot, swatch } from "../dom";
import { explanation } from "../overview/findings";
import { handlerCards, timeCards } from "../overview/tables";
import type { Pick } from "../state";
import { css } from "../theme";
import type { Delay, Range } from "../types";

/** A drag changes the range at every frame; only where it rests is worth a pass over the trace. */
export function rested(signal: AbortSignal): Promise<void> {
  return new Promise((resolve, reject) =>
    setTimeout(() => (signal.aborted ? reject(new Error()) : resolve()), 80),
  );
}

function facts(rows: [string, Child][]): HTMLElement {
  return h(
    "dl",
    {},
    rows.map(([name, value]) => [h("dt", {}, name), h("dd", { "data-fact": name }, value)]),
  );
}

function ofRange({ trace: { clock, layout } }: App, { from, until }: Range): Child {
  const flags = `--from +${from} --until +${until}`;
  return [
    h("h3", {}, "Range"),
    facts([
      ["Length", clock.duration(until - from)],
      ["From", clock.offset(from)],
      ["Until", clock.offset(until)],
    ]),
    layout.events > 0 && h("code", { title: "The same range on the command line" }, flags),
  ];
}

function ofPick({ trace }: App, { track, start, end, kind, key = 0, task }: Pick): Child {
  const { clock } = trace;
  const rows: [string, Child][] = [
    ["On", trace.labelOf(track)],
    [start < end ? "From" : "At", clock.offset(start)],
  ];
  if (start < end) rows.push(["Until", clock.offset(end)], ["Length", clock.duration(end - start)]);
  const title = kind
    ? [swatch(css(trace.ink(kind, key, track))), trace.name(kind, key)]
    : start < end
      ? task === undefined
        ? "Span"
        : "Delay"
      : "Moment";
  return [h("h3", {}, title), facts(rows)];
}

async function explain(
  app: App,
  { start, end }: Pick,
  task: number,
  signal: AbortSignal,
): Promise<Child> {
  const isExact = (delay: Delay): boolean => delay.start === start && delay.end === end;
  const isOwn = (delay: Delay): boolean => delay.label === app.trace.labelOf(task);
  // A finding needs no second pass, but nothing is gained by waiting for the findings.
  const known = await Promise.race([app.source.report("why"), rested(signal)]);
  let delays = known?.delays.filter((delay) => isExact(delay) && isOwn(delay)) ?? [];
  if (delays.length === 0) delays = (await app.source.explain(task, start, end, signal)).delays;
  if (delays.length === 0)
    return notice(
      "empty",
      "This is no delay: the task was not waiting for a CPU, a reply, a lock or the host.",
    );
  // Without one that is just what was selected, those that span it are the answer.
  const exact = delays.find(isExact);
  return (exact ? [exact] : delays.slice(0, 3)).map((delay) => explanation(app, delay));
}

export function details(app: App): HTMLElement {
  const { store, source } = app;
  const side = new Slot(h("aside", { "aria-live": "polite" }));
  const body = new Slot(h("div", { class: "answer" }));
  let shown = "";
  store.watch(["pick", "range", "dock", "pane"], () => {
    const { pick, range, dock, pane } = store.state;
    if (
      pane !== "timeline" ||
      dock !== "details" ||
      shown === (shown = JSON.stringify([pick, range]))
    )
      return;
    side.show(range ? ofRange(app, range) : pick && ofPick(app, pick));
    const task = pick?.task;
    if (range) {
      void body.load("Summing up the range…", async (signal) => {
        await rested(signal);
        const summary = await source.statistics(range, signal);
        const cards = [...timeCards(app, summary), ...handlerCards(app, summary)].filter(Boolean);
        return cards.length
          ? h("div", { class: "cards" }, cards)
          : notice("empty", "No CPU or task has anything in this range.");
      });
    } else if (pick && task !== undefined) {
      void body.load("Finding out why…", (signal) => explain(app, pick, task, signal));
    } else {
      body.show(
        notice(
          "empty",
          "Click a wait to see why it took so long, or drag over a range for its statistics.",
        ),
      );
    }
  });
  return h("div", { class: "details" }, side.element, body.element);
}
