// Where events are missing, how many, and how much time that hides.

import type { App } from "../app";
import { type Child, h } from "../dom";
import { count, counted } from "../format";
import { reveal } from "../navigate";
import { lengthOf } from "../spans";
import type { Gap, Gaps, Statistics } from "../types";
import { card, link, table } from "../widgets";

export function showGap(app: App, { track, start, end }: Gap): void {
  reveal(app, { track, start, end, kind: "gaps" });
}

export function gapsCard(app: App, gaps: Gaps, summary?: Statistics): Child {
  if (gaps.count === 0) return null;
  const { trace } = app;
  const { clock } = trace;
  const known = gaps.longest.reduce((sum, gap) => sum + (gap.lost ?? 0), 0);
  const lost = Math.max(known, summary?.lost ?? 0);
  const isPartial = gaps.longest.some((gap) => gap.lost === null);
  const size = lost > 0 ? `${isPartial ? "at least " : ""}${counted(lost, "event")} in ` : "";
  const unknown = summary?.cpus.reduce((sum, cpu) => sum + cpu.unknown, 0);
  return card(
    "gaps",
    "Missing events",
    h("span", { class: "verdict bad" }, size + counted(gaps.count, "gap")),
    h(
      "p",
      { class: "lead" },
      `Gaps cover ${clock.duration(gaps.ticks)} here, so counts are lower bounds.`,
      unknown ? ` In all, ${clock.duration(unknown)} of CPU time is unknown.` : null,
    ),
    table(["longest gaps", "on", ">length", ">events"], gaps.longest, (gap) => [
      link(
        clock.offset(gap.start),
        "Show this gap",
        () => showGap(app, gap),
        clock.duration(lengthOf(gap)),
      ),
      trace.labelOf(gap.track),
      clock.duration(lengthOf(gap)),
      gap.lost === null ? "not known" : count(gap.lost),
    ]),
  );
}
