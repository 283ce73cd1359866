// Where answers come from: the server, or the data inside an exported file.

import type {
  DelayKind,
  EventPage,
  Filters,
  Findings,
  Flames,
  Gaps,
  Heat,
  Layout,
  Overview,
  Progress,
  Range,
  Slice,
  Statistics,
  Waterfall,
} from "./types";

/** A slice, and the range and scale that it was made for. */
export type Tile = Range & { shift: number; slice: Slice };

export interface EventQuery extends Range {
  filters: Filters;
  backwards: boolean;
  limit: number;
  /** The rows just before `from` are in the table already. */
  isContinued: boolean;
}

/** Some time of the task on `track`. */
export interface DelayQuery {
  track: number;
  start: number;
  end: number;
  kind?: DelayKind;
}

export interface Source {
  /** The part of the trace that an export holds. */
  readonly exported: Range | null;
  progress(): Promise<Progress>;
  layout(): Promise<Layout>;
  overview(): Promise<Overview>;
  boot(): Promise<Waterfall>;
  tiles(layers: number[], range: Range, shift: number): Promise<Tile[]>;
  heat(range: Range | null, signal?: AbortSignal): Promise<Heat>;
  gaps(range: Range | null, signal?: AbortSignal): Promise<Gaps>;
  events(query: EventQuery, signal: AbortSignal): Promise<EventPage>;
  statistics(range: Range, signal: AbortSignal): Promise<Statistics>;
  profile(range: Range | null, signal: AbortSignal): Promise<Flames>;
  explain(query: DelayQuery, signal: AbortSignal): Promise<Findings>;
}

/** Controls, and marks that would reorder the text around a name. */
const UNPRINTABLE = /[\p{Cc}\u2028-\u202e\u2066-\u2069]/gu;

function escape(character: string): string {
  return `\\u{${character.charCodeAt(0).toString(16)}}`;
}

/** Reads JSON, and makes its text safe to show. */
export function parse(text: string): unknown {
  return JSON.parse(text, (_, value: unknown) =>
    typeof value === "string" ? value.replace(UNPRINTABLE, escape) : value,
  );
}
