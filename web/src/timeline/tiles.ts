// Keeps the spans of the visible layers, and asks for others as the view moves.

import type { Source, Tile } from "../source";
import { decode, type Item } from "../spans";
import type { Range } from "../types";

/** Columns of one to two pixels, or twice that if very many are wanted. */
export function shiftFor(view: Range, width: number, layers: number): number {
  return Math.max(
    0,
    Math.ceil(Math.log2((view.until - view.from) / width)) + (layers > 40 ? 1 : 0),
  );
}

interface Loaded extends Range {
  /** The scale that was asked for, and the one that came. */
  asked: number;
  tile: Tile;
  items: Item[];
}

export class Tiles {
  private loaded = new Map<number, Loaded>();
  private isWaiting = false;
  error: unknown = null;

  constructor(
    private readonly source: Source,
    private readonly onChange: () => void,
  ) {}

  get isIdle(): boolean {
    return !this.isWaiting;
  }

  items(layer: number): Item[] {
    return this.loaded.get(layer)?.items ?? [];
  }

  tile(layer: number): Tile | undefined {
    return this.loaded.get(layer)?.tile;
  }

  /** Whether all is there. If not, it is asked for, one request at a time, and `onChange` follows. */
  ensure(layers: number[], view: Range, width: number): boolean {
    const asked = shiftFor(view, width, layers.length);
    const missing = layers.filter((layer) => {
      const has = this.loaded.get(layer);
      return !has || has.asked !== asked || has.from > view.from || has.until < view.until;
    });
    if (missing.length > 0 && !this.isWaiting) {
      // A margin lets a pan start before its answer has come.
      const margin = this.source.exported ? 0 : (view.until - view.from) / 5;
      const range = {
        from: Math.max(0, Math.floor(view.from - margin)),
        until: Math.ceil(view.until + margin) + 1,
      };
      this.isWaiting = true;
      void this.load(missing, layers, range, asked);
    }
    return missing.length === 0;
  }

  private async load(
    missing: number[],
    shown: number[],
    range: Range,
    asked: number,
  ): Promise<void> {
    try {
      const tiles = await this.source.tiles(missing, range, asked);
      if (this.loaded.size > 4 * shown.length + 50)
        this.loaded = new Map([...this.loaded].filter(([layer]) => shown.includes(layer)));
      tiles.forEach((tile, index) => {
        const layer = missing[index] ?? -1;
        const before = this.loaded.get(layer);
        this.loaded.set(layer, {
          ...range,
          asked,
          tile,
          items: before?.tile.slice === tile.slice ? before.items : decode(tile),
        });
      });
      this.error = null;
    } catch (error) {
      this.error = error;
      this.onChange();
      await new Promise((resolve) => setTimeout(resolve, 2000));
    }
    this.isWaiting = false;
    this.onChange();
  }
}
