// From a delay to its cause: paths, links and arrows, on the trace of `writeStall`.

import assert from "node:assert/strict";
import { test } from "node:test";
import { clickAt, drawn, FIRST_LAYER, HEADING, layoutOf, pointAt, ROW, trackOf } from "./canvas.js";
import { MS, writeStall } from "./scripted.js";
import { back, click, fact, goTo, parameter, press, rows, settled, visit } from "./support.js";

const VCPU = "web (VM 100) vCPU 0";
const HOG = "hog (thread 200)";
const WAKER = "timer (thread 300)";

/** The track, the title and the length of the selection. */
async function selection(page) {
  return [
    await fact(page, "On"),
    await page.textContent(".details h3"),
    await fact(page, "Length"),
  ];
}

test("one key gathers a delay's path, whose every part is a link that Back undoes", async (t) => {
  const page = await visit(t, [writeStall("path.txt")]);
  await click(page, ".delays .finding");
  const delay = [VCPU, "Wake-up to running", "20.0 ms"];
  assert.deepEqual(await selection(page), delay);
  assert.deepEqual(await rows(page, ".explanation"), [["100%", "20.0 ms", `${HOG} held the CPU`]]);
  await press(page, "c");
  assert.deepEqual((await drawn(page)).tracks, [VCPU, "CPU 0", HOG]);

  const links = [
    [".explanation td .link", [HOG, "running", "49.0 ms"]],
    ['[data-fact="Then ran on"] .link', ["CPU 0", HOG, "49.0 ms"]],
    ['[data-fact="Woken by"] .link', [WAKER, "running", "45.0 ms"]],
  ];
  for (const [link, expected] of links) {
    await click(page, link);
    assert.deepEqual(await selection(page), expected);
    assert((await drawn(page)).tracks.includes(expected[0]));
    await back(page);
    assert.deepEqual(await selection(page), delay);
  }
  await press(page, "c");
  assert((await drawn(page)).tracks.includes("CPU 1"));
});

test("a sleep names its waker, and a run its CPU", async (t) => {
  const page = await visit(t, [writeStall("waker.txt")], "#pane=timeline&find=vcpu");
  await clickAt(page, 25 * MS, HEADING + FIRST_LAYER);
  assert.match(await page.textContent("[data-card=sleep]"), /29\.0 ms.*woken by timer/);
  assert.equal(await page.locator(".explanation").count(), 0);
  await clickAt(page, 80 * MS, HEADING + FIRST_LAYER);
  assert.equal(await fact(page, "Ran on"), "CPU 0");
  assert.equal(await fact(page, "Woken by"), WAKER);
});

test("an arrow can be hovered, clicked, and followed both ways by key", async (t) => {
  const page = await visit(t, [writeStall("arrow.txt")]);
  const layout = await layoutOf(page);
  const tracks = [WAKER, HOG, VCPU].map((label) => trackOf(layout, label));
  await goTo(page, `pane=timeline&gathered=${tracks.join("_")}`);
  // Halfway in time, it is halfway between its two tracks, less its head.
  const middle = await pointAt(page, 50 * MS, HEADING + ROW + FIRST_LAYER - 5);
  await page.mouse.move(middle.x, middle.y);
  assert.match(await page.textContent(".tip"), /^wake-upfrom timer .*to web .*20\.0 ms/);
  await page.mouse.click(middle.x, middle.y);
  await settled(page);
  assert.deepEqual([await fact(page, "Sent by"), await fact(page, "To")], [WAKER, VCPU]);

  await press(page, "[");
  assert.deepEqual(await selection(page), [WAKER, "running", "45.0 ms"]);
  await press(page, "]");
  assert.deepEqual(await selection(page), [VCPU, "running", "40.0 ms"]);
});

test("an arrow is drawn with either end out of sight, and always for the selection", async (t) => {
  const page = await visit(t, [writeStall("ends.txt")]);
  const arrows = async (state) => {
    await goTo(page, `pane=timeline&${state}`);
    return (await drawn(page)).arrows;
  };
  assert.equal(await arrows("find=vcpu"), 1);
  assert.equal(await arrows("find=timer"), 1);
  assert.equal(await arrows("find=hog"), 0);
  assert.equal(await arrows(`view=${30 * MS}_${45 * MS}`), 1);
  assert.equal(await arrows(`view=${55 * MS}_${70 * MS}`), 1);
  assert.equal(await arrows("scroll=190"), 1);
  assert(!(await drawn(page)).tracks.includes(VCPU));

  assert.equal(await arrows("arrows=off"), 0);
  await press(page, "n");
  assert.equal(parameter(page, "arrows"), "off");
  assert.equal((await drawn(page)).arrows, 1);
});
