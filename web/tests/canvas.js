// Points at things on the timeline's canvas.

import assert from "node:assert/strict";
import { bounds, settled } from "./support.js";

/** The width of the names, and the heights of a heading and of a row with only states. */
export const NAMES = 210;
export const HEADING = 24;
export const ROW = 29;
/** From a row's top to the middle of its first layer, and of a CPU's exits. */
export const FIRST_LAYER = 14;
export const EXITS = 34;

export function layoutOf(page) {
  return page.evaluate(async () => (await fetch("layout")).json());
}

/** The number that the address has for the track with this label. */
export function trackOf(layout, label) {
  const track = layout.tracks.findIndex((track) => track.label === label);
  assert(track >= 0, `${label} is not among ${layout.tracks.map((track) => track.label)}`);
  return track;
}

/** What the canvas tells a screen reader: how many arrows it has, and which tracks. */
export async function drawn(page) {
  const text = await page.getAttribute("canvas.tracks", "aria-label");
  const [, arrows, tracks] = /^Arrows: (\d+)\. Tracks: (.*)$/.exec(text);
  return { arrows: Number(arrows), tracks: tracks ? tracks.split("; ") : [] };
}

/** The place in the window of a moment, `y` pixels below the canvas's top. */
export async function pointAt(page, ticks, y) {
  const box = await page.locator("canvas.tracks").boundingBox();
  const [from, until] = bounds(page, "view") ?? [0, (await layoutOf(page)).duration];
  return {
    x: box.x + NAMES + ((box.width - NAMES) * (ticks - from)) / (until - from),
    y: box.y + y,
  };
}

export async function clickAt(page, ticks, y) {
  const point = await pointAt(page, ticks, y);
  await page.mouse.click(point.x, point.y);
  await settled(page);
}

export async function drag(page, from, to) {
  await page.mouse.move(from.x, from.y);
  await page.mouse.down();
  await page.mouse.move(to.x, to.y, { steps: 3 });
  await page.mouse.up();
  await settled(page);
}

export async function holding(page, key, act) {
  await page.keyboard.down(key);
  await act();
  await page.keyboard.up(key);
}
