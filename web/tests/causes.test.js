// Causes that are no task's time on a CPU, and guests.

import assert from "node:assert/strict";
import { test } from "node:test";
import { drawn } from "./canvas.js";
import { pixelsOf } from "./figures.js";
import { IDLE, Script } from "./scripted.js";
import { click, fact, press, rows, visit } from "./support.js";

const VM = { name: "web", tid: 100, pid: 100 };
const VCPU = "web (VM 100) vCPU 0";

/** Selects the first finding's worst case, and returns the tracks of its path. */
async function followFinding(page) {
  await click(page, ".causes .finding");
  await press(page, "c");
  return (await drawn(page)).tracks;
}

test("a pause has its own band, to which its cause leads", async (t) => {
  const script = new Script().switch(0, 0, "R", VM).enter(0, 1).exit(0, 10, "interrupt");
  script.switch(0, 11, "T", IDLE).wake(0, 411, VM, 0).switch(0, 412, "R", VM);
  script.enter(0, 413).exit(0, 500, "interrupt");
  const page = await visit(t, [script.write("paused.txt")]);
  assert.match(await page.textContent(".causes .finding"), /paused|stopped/);
  assert.equal((await followFinding(page))[0], VCPU);
  assert((await pixelsOf(page, "paused")) > 3000);
  await click(page, ".explanation td .link");
  assert.match(await page.textContent(".details h3"), /^paused/);
  assert.equal(await fact(page, "Length"), "400 ms");
});

test("a quota that no event shows is marked as inferred", async (t) => {
  const script = new Script();
  for (let ms = 0; ms < 600; ms += 100) {
    script.switch(0, ms, "R", VM).enter(0, ms + 1);
    script.exit(0, ms + 19, "interrupt").switch(0, ms + 20, "R", IDLE);
  }
  const page = await visit(t, [script.switch(0, 600, "R", VM).write("quota.txt")]);
  await followFinding(page);
  await click(page, ".explanation td .link");
  assert.equal(await page.textContent(".details h3"), "throttled (inferred)");
  assert.equal(await fact(page, "Length"), "80.0 ms");
});

test("a guest thread's path leads through its vCPU to the host's culprit", async (t) => {
  const files = ["host", "guest"].map((side) => `samples/guests/tsc.${side}.hvt`);
  const page = await visit(t, files);
  assert.equal(await page.textContent("[data-fact=guest] b"), "1");
  await click(page, ".causes .finding:has-text('app (thread'):has-text('hfault')");
  assert.match((await rows(page, ".explanation"))[0][2], /hfault.*host$/);
  await press(page, "c");
  const path = (await drawn(page)).tracks.join("; ");
  assert.match(path, /^app .*guest\.hvt; CPU 0 in .*guest\.hvt; vCPU 0 .*; CPU 0; hfault/);
});
