// Arranging tracks, measuring, and keeping one's place, on the trace of `writeStall`.

import assert from "node:assert/strict";
import { test } from "node:test";
import {
  clickAt,
  drag,
  drawn,
  FIRST_LAYER,
  HEADING,
  holding,
  layoutOf,
  pointAt,
  ROW,
  trackOf,
} from "./canvas.js";
import { MS, writeStall } from "./scripted.js";
import {
  back,
  bounds,
  browser,
  click,
  fact,
  goTo,
  open,
  parameter,
  press,
  settled,
  visit,
} from "./support.js";

const VCPU = "web (VM 100) vCPU 0";
const HOG = "hog (thread 200)";
const LAST = "worker (thread 439)";
const FIRST_ROW = HEADING + FIRST_LAYER;

async function find(page, names) {
  await page.fill("[name=find]", names);
  await settled(page);
  return (await drawn(page)).tracks;
}

function assertNear(actual, expected, slack) {
  assert(Math.abs(actual - expected) <= slack, `${actual} is not ${expected}`);
}

test("Find takes several names, as they are drawn", async (t) => {
  const page = await visit(t, ["samples/faults/kvm-noisy.hvt"], "#pane=timeline");
  assert.deepEqual(await find(page, "device 147"), ["device (thread 147)"]);
  assert.deepEqual(await find(page, "CPU 0"), ["CPU 0"]);
  assert.deepEqual(await find(page, "batch, drain"), [
    "batch (VM 143) vCPU 0",
    "drain (thread 154)",
  ]);
  assert.equal(parameter(page, "find"), "batch, drain");
});

test("pinned tracks stay on top in the order that keys or a drag give them", async (t) => {
  const page = await visit(t, [writeStall("pins.txt")], "#pane=timeline&find=hog");
  const top = async (page) => (await drawn(page)).tracks.slice(0, 2);
  const box = await page.locator("canvas.tracks").boundingBox();
  const nameOf = (row) => ({ x: box.x + 100, y: box.y + FIRST_ROW + row * ROW });
  await page.mouse.click(box.x + 14, nameOf(0).y);
  await find(page, "");
  await press(page, "Escape", "n", "k");
  assert.deepEqual(await top(page), [HOG, VCPU]);
  await press(page, "Shift+ArrowUp");
  assert.deepEqual(await top(page), [VCPU, HOG]);
  await drag(page, nameOf(0), nameOf(1));
  assert.deepEqual(await top(page), [HOG, VCPU]);

  await page.locator(".scroller").evaluate((it) => (it.scrollTop = it.scrollHeight));
  await settled(page);
  assert.deepEqual(await top(page), [HOG, VCPU]);
  assert((await drawn(page)).tracks.includes(LAST));
  const shared = await open(await browser(), page.url());
  assert.deepEqual(await top(shared), [HOG, VCPU]);
  await shared.close();
});

test("a range snaps to edges, its own can be dragged, and Shift measures", async (t) => {
  const page = await visit(t, [writeStall("measure.txt")], "#pane=timeline&find=vcpu");
  const at = (ms) => pointAt(page, ms * MS, FIRST_ROW);
  await drag(page, await at(11.3), await at(39.7));
  assert.deepEqual(bounds(page, "range"), [11 * MS, 40 * MS]);
  await drag(page, await at(40), await at(60.3));
  assert.deepEqual(bounds(page, "range"), [11 * MS, 60 * MS]);
  assert.equal(await fact(page, "Length"), "49.0 ms");
  await holding(page, "Alt", async () => drag(page, await at(11), await at(39.7)));
  assertNear(bounds(page, "range")[0], 39.7 * MS, 0.1 * MS);

  await clickAt(page, 5 * MS, FIRST_ROW);
  await holding(page, "Shift", () => clickAt(page, 80 * MS, FIRST_ROW));
  assert.deepEqual(bounds(page, "range"), [11 * MS, 60 * MS]);

  await press(page, "Escape", "e");
  await click(page, ".events tr:has-text('kvm_exit')");
  await holding(page, "Shift", () => click(page, ".events tr:has-text('sched_waking')"));
  assert.deepEqual(bounds(page, "range"), [10 * MS, 40 * MS]);
});

test("W zooms about the selection after a jump, and about the pointer after a pan", async (t) => {
  const page = await visit(t, [writeStall("zoom.txt")], "#pane=timeline");
  const timeAt = (part) => {
    const [from, until] = bounds(page, "view");
    return from + part * (until - from);
  };
  const { x, y } = await pointAt(page, 90 * MS, 10);
  await page.mouse.move(x, y);
  await press(page, "n", "w");
  assertNear(timeAt(0.5), 50 * MS, 1);

  await page.mouse.move(x, y + 1);
  await press(page, "a");
  const pointed = timeAt(0.9);
  await press(page, "w");
  assertNear(timeAt(0.9), pointed, 0.05 * MS);
});

test("an address, F and the arrow keys keep to the selected track", async (t) => {
  const page = await visit(t, [writeStall("place.txt")]);
  const layout = await layoutOf(page);
  const isInSight = async () => (await drawn(page)).tracks.includes(LAST);
  await goTo(page, `pane=timeline&pick=${trackOf(layout, LAST)}_${89.5 * MS}_${100 * MS}_states_0`);
  assert(await isInSight());
  await page.locator(".scroller").evaluate((it) => (it.scrollTop = 0));
  await settled(page);
  assert(!(await isInSight()));
  await press(page, "f");
  assert(await isInSight());

  await press(page, "n", "ArrowRight");
  assert.deepEqual([await fact(page, "On"), await fact(page, "From")], [VCPU, "0.060000000s"]);
  await press(page, "ArrowLeft", "ArrowLeft");
  assert.deepEqual([await fact(page, "On"), await fact(page, "From")], [VCPU, "0.011000000s"]);
});

test("Back undoes a jump on the map", async (t) => {
  const page = await visit(t, [writeStall("map.txt")], `#pane=timeline&view=0_${10 * MS}`);
  const box = await page.locator("canvas.scale").boundingBox();
  await page.mouse.click(box.x + box.width - 200, box.y + 20);
  await settled(page);
  assert(bounds(page, "view")[0] > 70 * MS);
  await back(page);
  assert.deepEqual(bounds(page, "view"), [0, 10 * MS]);
});

test("earlier events go above without moving the rest, and filters give hints", async (t) => {
  const hash = `#pane=timeline&dock=events&view=${500 * MS}_${600 * MS}`;
  const page = await visit(t, ["samples/faults/kvm-noisy.hvt"], hash);
  const first = await page.locator(".events tbody tr").first().elementHandle();
  const before = await first.boundingBox();
  await click(page, ".events .more");
  assert((await page.locator(".events tbody tr").count()) >= 200);
  assertNear((await first.boundingBox()).y, before.y, 1);

  await goTo(page, "pane=timeline&dock=events&cpu=77");
  assert.match(await page.textContent(".events [role=note]"), /the trace's CPUs are/);
  await goTo(page, "pane=timeline&dock=events&where=reason==HLT");
  assert.match(await page.textContent(".events [role=alert]"), /`exit_reason`/);
});
