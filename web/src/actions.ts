// What a key and a button can both do to the tracks.

import type { App } from "./app";
import { INTERRUPT } from "./arrows";
import type { Inspector } from "./inspector";
import { showTrackAt } from "./navigate";

export function togglePin({ store }: App, track: number): void {
  const { pins } = store.state;
  store.set({ pins: pins.includes(track) ? pins.filter((it) => it !== track) : [...pins, track] });
}

/** Puts `track` in the place of a pinned or gathered one. */
export function moveTrack({ store }: App, track: number, onto: number): void {
  const list = store.state.pins.includes(onto) ? "pins" : "gathered";
  const place = store.state[list].indexOf(onto);
  if (place < 0) return;
  const moved = store.state[list].filter((it) => it !== track).toSpliced(place, 0, track);
  store.set({ pins: store.state.pins.filter((it) => it !== track), [list]: moved });
}

/** Moves the current track up or down among the pinned or the gathered ones. */
export function shiftTrack(app: App, step: number): void {
  const { track, pins, gathered } = app.store.state;
  if (track === null) return;
  const list = pins.includes(track) ? pins : gathered.filter((it) => !pins.includes(it));
  const onto = list.includes(track) ? list[list.indexOf(track) + step] : undefined;
  if (onto !== undefined) moveTrack(app, track, onto);
}

/** Shows only the tracks that have a part in the selection; if it does so already, all again. */
export async function toggleGathering({ store }: App, inspector: Inspector): Promise<void> {
  if (store.state.gathered.length > 0) return store.go({ gathered: [] });
  await inspector.done;
  if (inspector.path.length > 0) store.go({ gathered: inspector.path, find: "", scroll: 0 });
}

/** Goes to where the selection's wake-up, interrupt or message came from. */
export async function followBack(app: App, inspector: Inspector): Promise<void> {
  if (!inspector.current) return;
  const { pick, surroundings } = inspector.current;
  const { arrows, wake } = await surroundings;
  const arriving = arrows.filter((arrow) => arrow.target === pick.track);
  const arrow = wake ?? arriving.find(({ kind }) => kind !== INTERRUPT) ?? arriving[0];
  if (app.trace.isDrawn(arrow?.sender)) await showTrackAt(app, arrow.sender, arrow.start);
}

/** Goes to where the first arrow that leaves the selection arrives. */
export async function followOn(app: App, inspector: Inspector): Promise<void> {
  if (!inspector.current) return;
  const { pick, surroundings } = inspector.current;
  const { arrows } = await surroundings;
  const arrow = arrows.find(({ sender }) => pick.kind === "links" || sender === pick.track);
  if (app.trace.isDrawn(arrow?.target)) await showTrackAt(app, arrow.target, arrow.end);
}
