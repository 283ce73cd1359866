// Answers from the data inside an exported file.

import { Clock } from "./format";
import type { EventQuery, Source, Tile } from "./source";
import type { EventPage, EventRow, Export, Range, Slice } from "./types";

/** Only arrows are ever left out, when there are too many. */
const LEFT_OUT: Slice = { spans: [], bins: [], crowded: true };

function lacks(what: string): Promise<never> {
  const text = `An exported report cannot ${what}. Open the trace with hvtrace view.`;
  return Promise.reject(new Error(text));
}

/** The finest that has the layer over all of the range. */
function findTile({ tiles }: Export, layer: number, range: Range): Tile {
  const covering = tiles.filter(
    (tile) => layer in tile.slices && tile.from <= range.from && tile.until >= range.until,
  );
  const tile = covering.sort((a, b) => a.shift - b.shift)[0] ?? tiles[0];
  if (!tile) return { ...range, shift: 0, slice: LEFT_OUT };
  const { from, until, shift, slices } = tile;
  return { from, until, shift, slice: slices[layer] ?? LEFT_OUT };
}

function matches({ name, fields }: EventRow, search: string): boolean {
  const line = [name, ...fields.map((field) => field.join("="))].join(" ");
  return line.toLowerCase().includes(search.trim().toLowerCase());
}

/** The events that the query selects, with a row for each stretch that the file leaves out. */
function listEvents(data: Export, query: EventQuery): EventRow[] {
  const clock = new Clock(data.layout.hz);
  const rows: EventRow[] = [];
  let knownUntil = data.from;
  for (const stretch of [...data.events, { from: data.until, until: data.until, rows: [] }]) {
    const time = Math.max(knownUntil, query.from);
    const isNew = knownUntil >= query.from || !query.isContinued;
    if (time < Math.min(stretch.from, query.until) && isNew) {
      const name = `left out of this report, until ${clock.offset(stretch.from)}`;
      rows.push({ time, cpu: -1, name, fields: [], gap: true });
    }
    for (const row of stretch.rows) {
      const isInside = row.time >= query.from && row.time < query.until;
      if (isInside && matches(row, query.filters.search)) rows.push(row);
    }
    knownUntil = stretch.until;
  }
  return rows;
}

/** As on the server, a page ends between two times. */
function pageOf(all: EventRow[], { backwards, limit }: EventQuery): EventPage {
  const edge = all.at(backwards ? -limit : limit - 1)?.time;
  const rows =
    edge === undefined
      ? all
      : all.filter((row) => (backwards ? row.time >= edge : row.time <= edge));
  return { rows, more: rows.length < all.length, hints: [] };
}

export function exported(data: Export): Source {
  return {
    exported: { from: data.from, until: data.until },
    progress: async () => ({ title: data.title, events: data.layout.events, indexed: true }),
    layout: async () => data.layout,
    overview: async () => data.overview,
    boot: async () => data.boot ?? { duration: 0, missing: 0, steps: [] },
    tiles: async (layers, range) => layers.map((layer) => findTile(data, layer, range)),
    heat: async (range) => (range ? lacks("sum up a range") : data.heat),
    gaps: async (range) => (range ? lacks("sum up a range") : data.gaps),
    async events(query) {
      const { event, where, cpu, vm } = query.filters;
      if (event || where || cpu || vm) return lacks("filter events");
      return pageOf(listEvents(data, query), query);
    },
    statistics: () => lacks("sum up a range"),
    profile: async (range) => (range ? lacks("profile a range") : data.profile),
    explain: () => lacks("explain other delays than its findings"),
  };
}
