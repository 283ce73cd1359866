// Where each group, track and layer lies, from top to bottom.

import type { State } from "../state";
import type { Trace } from "../trace";
import type { LayerKind } from "../types";

export const GROUP_HEIGHT = 24;
const PADDING = 4;
/** The layers that take room, in their order. */
const HEIGHTS: Partial<Record<LayerKind, number>> = {
  holders: 22,
  states: 20,
  counter: 36,
  accesses: 18,
  exits: 14,
  interrupts: 14,
  signals: 14,
  transfers: 14,
  calls: 14,
  marks: 16,
};
const ORDER = Object.keys(HEIGHTS);
/** Processes start folded once this many tracks are shown. */
const MANY_TRACKS = 80;

export interface Band {
  layer: number;
  kind: LayerKind;
  top: number;
  height: number;
}

export interface Row {
  group: number;
  /** Without one, it is the group's heading. */
  track?: number;
  folded?: boolean;
  top: number;
  height: number;
  bands: Band[];
}

export function arrange({ layout }: Trace, { find, toggled }: State): Row[] {
  const rows: Row[] = [];
  const fits = (label: string): boolean => label.toLowerCase().includes(find.trim().toLowerCase());
  let [top, earlier] = [0, 0];
  layout.groups.forEach(({ kind, label, tracks }, group) => {
    const startsFolded = kind === "process" && earlier >= MANY_TRACKS;
    const folded = !find && startsFolded !== toggled.includes(group);
    earlier += tracks.length;
    const found = fits(label)
      ? tracks
      : tracks.filter((track) => fits(layout.tracks[track]?.label ?? ""));
    if (found.length === 0) return;
    rows.push({ group, folded, top, height: GROUP_HEIGHT, bands: [] });
    top += GROUP_HEIGHT;
    for (const track of folded ? [] : found) {
      const layers = (layout.tracks[track]?.layers ?? []).map((layer) => ({
        layer,
        kind: layout.layers[layer]?.kind ?? "links",
      }));
      const bands: Band[] = [];
      let bottom = top + PADDING;
      const drawn = layers
        .filter(({ kind }) => kind in HEIGHTS)
        .sort((a, b) => ORDER.indexOf(a.kind) - ORDER.indexOf(b.kind));
      for (const one of drawn) {
        const height = HEIGHTS[one.kind] ?? 0;
        bands.push({ ...one, top: bottom, height });
        bottom += height + 1;
      }
      const height = Math.max(bottom + PADDING - top, 24);
      bands.push(
        ...layers
          .filter(({ kind }) => !(kind in HEIGHTS))
          .map((one) => ({ ...one, top, height: height - 1 })),
      );
      rows.push({ group, track, top, height, bands });
      top += height;
    }
  });
  return rows;
}
