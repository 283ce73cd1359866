// Where answers come from: the server, or the data inside an exported file.

import type {
  EventPage,
  EventRow,
  Filters,
  Findings,
  Layout,
  Profile,
  Progress,
  Range,
  Reports,
  Slice,
  Summary,
} from "./types";

/** A slice, and the range and scale that it was made for. */
export type Tile = Range & { shift: number; slice: Slice };
export type EventQuery = Range & { filters: Filters; backwards: boolean; limit: number };

export interface Source {
  /** The part of the trace that an export holds. */
  readonly exported: Range | null;
  progress(): Promise<Progress>;
  layout(): Promise<Layout>;
  report<Name extends keyof Reports>(name: Name): Promise<Reports[Name]>;
  tiles(layers: number[], range: Range, shift: number): Promise<Tile[]>;
  events(query: EventQuery, signal: AbortSignal): Promise<EventPage>;
  statistics(range: Range, signal: AbortSignal): Promise<Summary>;
  profile(range: Range | null, signal: AbortSignal): Promise<Profile>;
  explain(track: number, start: number, end: number, signal: AbortSignal): Promise<Findings>;
}

/** Controls, and marks that would reorder the text around a name. */
const UNPRINTABLE = /[\p{Cc}\u2028-\u202e\u2066-\u2069]/gu;

function parse(text: string): unknown {
  const escape = (character: string): string => `\\u{${character.charCodeAt(0).toString(16)}}`;
  return JSON.parse(text, (_, value: unknown) =>
    typeof value === "string" ? value.replace(UNPRINTABLE, escape) : value,
  );
}

type Parameters = Record<string, string | number | boolean>;

async function request(
  route: string,
  parameters: Parameters,
  signal?: AbortSignal,
): Promise<Response> {
  const query = new URLSearchParams(
    Object.entries(parameters).map(([name, value]) => [name, String(value)]),
  );
  const response = await fetch(`${route}?${query}`, { signal: signal ?? null }).catch(() => {
    throw new Error("The viewer has stopped. Run hvtrace view again, and open its new address.");
  });
  if (!response.ok) throw new Error(await response.text());
  return response;
}

async function get<T>(
  route: string,
  parameters: Parameters = {},
  signal?: AbortSignal,
): Promise<T> {
  return parse(await (await request(route, parameters, signal)).text()) as T;
}

function server(): Source {
  const reports = new Map<string, Promise<unknown>>();
  // A browser has six connections, and those that wait for a report must not take them all.
  let latest: Promise<unknown> = Promise.resolve();
  return {
    exported: null,
    progress: () => get("progress"),
    layout: () => get("layout"),
    report<Name extends keyof Reports>(name: Name) {
      if (!reports.has(name)) reports.set(name, (latest = latest.then(() => get(name))));
      return reports.get(name) as Promise<Reports[Name]>;
    },
    async tiles(layers, { from, until }, shift) {
      const response = await request("slices", { layers: layers.join(), from, until, shift });
      return ((await response.json()) as Slice[]).map((slice) => ({ from, until, shift, slice }));
    },
    events: ({ filters, ...rest }, signal) => get("events", { ...filters, ...rest }, signal),
    statistics: (range, signal) => get("statistics", { ...range }, signal),
    profile: (range, signal) => get("profile", { ...range }, signal),
    explain: (track, start, end, signal) => get("explain", { track, start, end }, signal),
  };
}

type Export = Range &
  Reports & {
    title: string;
    layout: Layout;
    profile: Profile;
    /** The first covers everything. */
    tiles: (Range & { shift: number; slices: Slice[] })[];
    events: EventPage[];
  };

function exported(data: Export): Source {
  const lacks = (what: string): Promise<never> =>
    Promise.reject(
      new Error(`An exported report cannot ${what}. Open the trace with hvtrace view.`),
    );
  // Pages overlap, but each has all the events of a time or none.
  const events: EventRow[] = [];
  for (const { rows } of data.events.toSorted(
    (a, b) => (a.rows[0]?.time ?? 0) - (b.rows[0]?.time ?? 0),
  )) {
    const last = events.at(-1)?.time ?? -1;
    events.push(...rows.filter((row) => row.time > last));
  }
  return {
    exported: { from: data.from, until: data.until },
    progress: async () => ({ title: data.title, events: data.layout.events, indexed: true }),
    layout: async () => data.layout,
    report: async (name) => data[name],
    async tiles(layers, range) {
      const covers = (tile: Range): boolean => tile.from <= range.from && tile.until >= range.until;
      const tile = data.tiles.filter(covers).sort((a, b) => a.shift - b.shift)[0] ?? data.tiles[0];
      const none = { spans: [], bins: [] };
      return layers.map((layer) => ({
        ...range,
        shift: 0,
        ...tile,
        slice: tile?.slices[layer] ?? none,
      }));
    },
    async events({ from, until, filters, backwards }) {
      if (filters.event || filters.where || filters.cpu || filters.vm)
        return lacks("filter events");
      const line = (row: EventRow): string =>
        [row.name, ...row.fields.map((it) => it.join("="))].join(" ");
      const fits = (row: EventRow): boolean =>
        row.time >= from &&
        row.time < until &&
        line(row).toLowerCase().includes(filters.search.toLowerCase());
      const all = events.filter(fits);
      const edge = (backwards ? all.at(-100) : all[99])?.time;
      const rows = all.filter(
        (row) => edge === undefined || (backwards ? row.time >= edge : row.time <= edge),
      );
      return { rows, more: rows.length < all.length };
    },
    statistics: () => lacks("sum up a range"),
    profile: async (range) => (range ? lacks("profile a range") : data.profile),
    explain: () => lacks("explain other delays than its findings"),
  };
}

export function findSource(): Source {
  const data = document.getElementById("export")?.textContent;
  return data ? exported(parse(data) as Export) : server();
}
