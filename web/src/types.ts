// The types that the server sends, and a few that only the page has.

import type { Findings, Moments, Statistics, Waterfall } from "./generated";

export type * from "./generated";

export interface Range {
  from: number;
  until: number;
}

export const FILTERS = ["search", "event", "where", "cpu", "vm"] as const;
export type Filters = Record<(typeof FILTERS)[number], string>;

/** The reports on the whole trace. */
export interface Reports {
  summary: Statistics;
  why: Findings;
  moments: Moments;
  boot: Waterfall;
}
