// What is selected: a range and its statistics, a span and its explanation, or a track.

import type { App } from "../app";
import { type Child, h, notice, rested, Slot } from "../dom";
import type { Inspection, Inspector } from "../inspector";
import { gapsCard } from "../overview/gaps";
import { heatCard } from "../overview/heat";
import { handlerCards, timeCards } from "../overview/tables";
import type { Range } from "../types";
import { explanation, fromTheIndex, hint } from "./explanation";
import { pickFacts, rangeFacts, trackFacts } from "./facts";

/** The statistics take a pass over the trace, but the index knows this much at once. */
async function outline(app: App, range: Range, signal: AbortSignal): Promise<Child> {
  return h("div", { class: "cards" }, heatCard(app, await app.source.heat(range, signal)));
}

async function statistics(app: App, range: Range, signal: AbortSignal): Promise<Child> {
  const { source, trace } = app;
  await rested(signal);
  const [summary, heat, gaps] = await Promise.all([
    source.statistics(range, signal),
    source.heat(range, signal),
    trace.has("gaps") ? source.gaps(range, signal) : null,
  ]);
  const cards = [
    gaps && gapsCard(app, gaps, summary),
    ...timeCards(app, summary),
    ...handlerCards(app, summary),
    heatCard(app, heat),
  ].filter(Boolean);
  return cards.length
    ? h("div", { class: "cards" }, cards)
    : notice("empty", "No CPU or task has anything in this range.");
}

async function answer(app: App, inspection: Inspection, signal: AbortSignal): Promise<Child> {
  const { kind, start, end } = inspection.pick;
  if (kind !== "gaps" || app.source.exported) return explanation(app, inspection);
  const gaps = await app.source.gaps({ from: start, until: end + 1 }, signal);
  return h("div", { class: "cards" }, gapsCard(app, gaps));
}

export function details(app: App, inspector: Inspector): HTMLElement {
  const { store } = app;
  const side = new Slot(h("aside", { "aria-live": "polite" }));
  const body = new Slot(h("div", { class: "answer" }));
  let shown: unknown;

  store.watch(["pick", "range", "track", "pins", "dock", "pane"], () => {
    const { range, track, pins, dock, pane } = store.state;
    if (pane !== "timeline" || dock !== "details") return;
    const inspection = inspector.current;
    const subject = range ? JSON.stringify(range) : (inspection ?? JSON.stringify([track, pins]));
    if (subject === shown) return;
    shown = subject;

    if (range) {
      side.show(rangeFacts(app, range));
      void body.load(
        "Summing up the range…",
        (signal) => statistics(app, range, signal),
        (signal) => outline(app, range, signal),
      );
    } else if (inspection) {
      const { pick, surroundings } = inspection;
      side.show(pickFacts(app, pick));
      void side.load(null, async () =>
        pickFacts(app, pick, await surroundings.catch(() => undefined)),
      );
      void body.load(
        "Finding out why…",
        (signal) => answer(app, inspection, signal),
        async () => fromTheIndex(app, pick, await surroundings),
      );
    } else {
      side.show(track !== null && trackFacts(app, track));
      body.show(hint());
    }
  });
  return h("div", { class: "details" }, side.element, body.element);
}
