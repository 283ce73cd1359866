// The types that the server sends, and a few that only the page has.

export type * from "./generated";

export interface Range {
  from: number;
  until: number;
}

export const FILTERS = ["search", "event", "where", "cpu", "vm"] as const;
export type Filters = Record<(typeof FILTERS)[number], string>;
