// Where each group, track and layer lies, from top to bottom.

import { findTracks } from "../find";
import type { State } from "../state";
import type { Trace } from "../trace";
import type { LayerKind } from "../types";

const HEADING_HEIGHT = 24;
const LEAST_HEIGHT = 24;
export const PADDING = 4;
/** The layers that take room, in their order. */
const HEIGHTS: Partial<Record<LayerKind, number>> = {
  holders: 22,
  states: 20,
  conditions: 16,
  requests: 16,
  counter: 36,
  accesses: 18,
  exits: 14,
  interrupts: 14,
  idle_states: 12,
  signals: 14,
  transfers: 14,
  calls: 14,
  marks: 16,
};
const ORDER = Object.keys(HEIGHTS);
/** Processes and guests start folded once this many tracks are shown. */
const MANY_TRACKS = 80;

export interface Band {
  layer: number;
  kind: LayerKind;
  top: number;
  height: number;
}

export interface Row {
  /** Pinned and gathered tracks are taken out of their groups. */
  section: "pinned" | "gathered" | "groups";
  /** The headings of the first two sections have none. */
  group?: number;
  /** Without one, it is a heading. */
  track?: number;
  folded?: boolean;
  top: number;
  height: number;
  bands: Band[];
}

/** The same row, lower on the screen by `distance`. */
export function moved(row: Row, distance: number): Row {
  const bands = row.bands.map((band) => ({ ...band, top: band.top + distance }));
  return { ...row, top: row.top + distance, bands };
}

export function bottomOf(row: Row | undefined): number {
  return row ? row.top + row.height : 0;
}

/** The height at which a track has its name, and its arrows. */
export function middleOf({ top, height, bands: [first] }: Row): number {
  return first && first.top > top ? first.top + Math.min(first.height, 22) / 2 : top + height / 2;
}

function trackRow(trace: Trace, section: Row["section"], track: number, top: number): Row {
  const { tracks, layers } = trace.layout;
  const all = (tracks[track]?.layers ?? []).map((layer) => ({
    layer,
    kind: layers[layer]?.kind ?? "links",
  }));
  const stacked = all.filter(({ kind }) => kind in HEIGHTS);
  stacked.sort((a, b) => ORDER.indexOf(a.kind) - ORDER.indexOf(b.kind));

  const bands: Band[] = [];
  let bottom = top + PADDING;
  for (const layer of stacked) {
    const height = HEIGHTS[layer.kind] ?? 0;
    bands.push({ ...layer, top: bottom, height });
    bottom += height + 1;
  }
  const height = Math.max(bottom + PADDING - top, LEAST_HEIGHT);
  // Gaps and arrows lie over the whole row.
  for (const layer of all.filter(({ kind }) => !(kind in HEIGHTS))) {
    bands.push({ ...layer, top, height: height - 1 });
  }
  return { section, group: trace.groupOf[track], track, top, height, bands };
}

export function arrange(trace: Trace, { find, toggled, pins, gathered }: State): Row[] {
  const rows: Row[] = [];
  const add = (section: Row["section"], tracks: number[], group?: number, folded = false): void => {
    if (tracks.length === 0) return;
    rows.push({
      section,
      group,
      folded,
      top: bottomOf(rows.at(-1)),
      height: HEADING_HEIGHT,
      bands: [],
    });
    for (const track of folded ? [] : tracks) {
      rows.push(trackRow(trace, section, track, bottomOf(rows.at(-1))));
    }
  };

  add("pinned", pins);
  add(
    "gathered",
    gathered.filter((track) => !pins.includes(track)),
  );
  if (gathered.length > 0) return rows;

  const found = findTracks(trace, find);
  let earlierTracks = 0;
  trace.layout.groups.forEach(({ kind, tracks }, group) => {
    const startsFolded = (kind === "process" || kind === "guest") && earlierTracks >= MANY_TRACKS;
    const folded = !found && startsFolded !== toggled.includes(group);
    earlierTracks += tracks.length;
    const shown = tracks.filter((track) => !pins.includes(track) && (!found || found.has(track)));
    add("groups", shown, group, folded);
  });
  return rows;
}
