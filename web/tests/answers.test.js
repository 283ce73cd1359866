// Clicks whose answer is easy to get wrong.

import assert from "node:assert/strict";
import { copyFileSync, readFileSync, statSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { pathToFileURL } from "node:url";
import { clickAt, EXITS, FIRST_LAYER, HEADING, pointAt } from "./canvas.js";
import { assertDuration, pixelsOf } from "./figures.js";
import { IDLE, MS, Script, writeStall } from "./scripted.js";
import {
  browser,
  click,
  fact,
  goTo,
  hvtrace,
  json,
  open,
  parameter,
  press,
  root,
  rows,
  scratch,
  visit,
} from "./support.js";

const NOISY = "samples/faults/kvm-noisy.hvt";
const SLOW = ["kvm", "devices"].map((part) => `samples/devices/vmm-slow.${part}.hvt`);
/** Tests on other people's traces are skipped without this folder. */
const CORPUS = process.env.HVTRACE_CORPUS;
const needsCorpus = { skip: !CORPUS && "HVTRACE_CORPUS is not set" };

function task(name, tid) {
  return { name, tid, pid: tid };
}

test("an alarm leads to its worst case, and findings with one cause are one", async (t) => {
  const page = await visit(t, [NOISY]);
  assert.equal(await page.locator(".causes .finding").count(), json("why", NOISY).findings.length);
  assert.equal(await page.locator(".delays .finding:visible").count(), 1);
  await click(page, ".delays .more");
  assert.equal(await page.locator(".delays .finding:visible").count(), 20);

  const { delays, hz } = json("why", NOISY);
  await click(page, ".patterns .finding:has-text('Noisy neighbour')");
  assertDuration(await fact(page, "Length"), delays[0].duration, hz);
  assert.match((await rows(page, ".explanation"))[0][2], /^batch/);
});

test("an exit that left its CPU is selected whole, with the wait in it", async (t) => {
  const page = await visit(t, [NOISY]);
  await click(page, "[data-card=exits] tr:has-text('interrupt') td.graphic");
  assert.equal(await fact(page, "On"), "batch (VM 143) vCPU 0");
  assert.equal(await fact(page, "In the hypervisor"), "8.50 µs");
  assert.equal(await fact(page, "Exit to entry"), "1.48 ms");
  const [exit, wait] = await page.locator(".explanation").allTextContents();
  assert.match(exit, /8\.50 µs in one exit/);
  assert.match(wait, /waited 1\.47 ms.*web \(VM 142\) vCPU 0 held the CPU/);
});

test("exits show their time in the VMM, and a slow exit's path ends at the device", async (t) => {
  const page = await visit(t, SLOW);
  const [slowest] = await rows(page, "[data-card=exits]");
  assert.deepEqual([slowest[0], slowest[3], slowest.at(-1)], ["npf", "2.35 ms", "62.2 ms"]);
  assert.match(await page.textContent("[data-card=exits] header"), /by time in hypervisor and VMM/);
  await click(page, ".delays .finding");
  await click(page, ".explanation td .link");
  assert.deepEqual([await fact(page, "On"), await fact(page, "Length")], ["mailbox", "20.1 ms"]);
});

test("two VMs' exits that touch are two spans", async (t) => {
  const [one, two] = [task("one", 100), task("two", 200)];
  const script = new Script();
  script.switch(0, 0, "R", two).enter(0, 1).exit(0, 10, "interrupt").switch(0, 11, "R", one);
  script.enter(0, 12).exit(0, 40, "interrupt").switch(0, 50, "R", two);
  script.enter(0, 70).exit(0, 100, "interrupt");
  const page = await visit(t, [script.write("touching.txt")], "#pane=timeline");
  await clickAt(page, 45 * MS, HEADING + EXITS);
  assert.deepEqual(
    [await fact(page, "Task"), await fact(page, "Length")],
    ["one (VM 100) vCPU 0", "10.0 ms"],
  );
  await clickAt(page, 60 * MS, HEADING + EXITS);
  assert.deepEqual(
    [await fact(page, "Task"), await fact(page, "Length")],
    ["two (VM 200) vCPU 0", "20.0 ms"],
  );
});

test("a trace that is overwritten keeps its timeline, and says so", async (t) => {
  const file = join(scratch, "overwritten.hvt");
  copyFileSync(join(root, NOISY), file);
  const page = await visit(t, [file]);
  writeFileSync(file, readFileSync(join(root, "samples/faults/kvm-quiet.hvt")));
  await click(page, "[data-card=exits] .link");
  assert.match(await page.textContent(".details [role=alert]"), /has changed since it was opened/);
  await press(page, "0");
  assert((await pixelsOf(page, "runnable")) > 1000);
});

test("a range over lost events tells of each gap, and the map hatches them", async (t) => {
  const script = new Script();
  script.switch(0, 0, "R", task("vm", 100)).enter(0, 1).exit(0, 10, "io");
  script.lose(0, 29, 12).enter(0, 30).exit(0, 50, "io");
  script.lose(0, 59, 30).enter(0, 60).exit(0, 100, "io");
  const page = await visit(t, [script.write("lost.txt")], `#pane=timeline&range=0_${90 * MS}`);
  const card = await page.textContent(".details [data-card=gaps]");
  assert.match(card, /42 events in 2 gaps.*cover 30\.0 ms.*of CPU time is unknown/);
  assert.deepEqual(await rows(page, ".details [data-card=gaps]"), [
    ["0.010000000s", "CPU 0", "20.0 ms", "12"],
    ["0.050000000s", "CPU 0", "10.0 ms", "30"],
  ]);
  assert((await pixelsOf(page, "lost", "canvas.scale")) > 500);

  await goTo(page, "pane=timeline&dock=events&search=kvm_exit");
  const names = (await rows(page, ".events")).map((cells) => cells[2]);
  assert.deepEqual(names, ["kvm_exit", "kvm_exit", "kvm_exit"]);
});

test("an export marks the events that it leaves out", async () => {
  const report = join(scratch, "stretches.html");
  hvtrace("view", NOISY, "--export", report);
  const hash = "#pane=timeline&dock=events&search=no+such+text";
  const page = await open(await browser(), pathToFileURL(report).href + hash);
  const shown = await rows(page, ".events");
  assert(shown.length > 1);
  for (const [, , text] of shown) assert.match(text, /^left out of this report, until \d/);
  await page.close();
});

test("on a wide host the heat map leads to the worst VM, and an export stays small", async (t) => {
  // On each CPU a vCPU waits behind a thread, 1 ms in 10. On CPU 77 it once waits for 9 ms.
  const script = new Script();
  for (let cpu = 0; cpu < 256; cpu++) {
    const [vcpu, other] = [task(`vm${cpu}`, 1000 + cpu), task("other", 2000 + cpu)];
    for (let ms = 0; ms < 100; ms += 10) {
      const run = cpu === 77 && ms === 50 ? 1 : 9;
      script.switch(cpu, ms, "S", vcpu).enter(cpu, ms + 0.1);
      script.exit(cpu, ms + run - 0.1, "interrupt").switch(cpu, ms + run, "R", other);
    }
    script.switch(cpu, 100, "S", IDLE);
  }
  const trace = script.write("wide.txt");
  const report = join(scratch, "wide.html");
  hvtrace("view", trace, "--export", report);
  assert(statSync(report).size < 10e6);
  const exported = await open(await browser(), pathToFileURL(report).href);
  for (const page of [await visit(t, [trace]), exported]) {
    await click(page, "[data-card=heat] td .link");
    assert.equal(await fact(page, "On"), "vm77 (VM 1077) vCPU 0");
    assert.match(await page.textContent(".explanation"), /9\.00 ms for CPU 77.*thread 2077/);
  }
  await exported.close();
});

test("while a pass over the trace lasts, the index answers", async (t) => {
  const page = await visit(t, [writeStall("slow.txt")], "#pane=timeline&find=vcpu");
  await page.route(/\/(statistics|explain)\?/, () => undefined);
  await page.keyboard.press("m");
  await page.waitForSelector(".details [data-card=heat]");
  assert.deepEqual(await rows(page, ".details"), [["web (VM 100)", "", "20.0%"]]);

  await page.keyboard.press("Escape");
  const sleep = await pointAt(page, 25 * MS, HEADING + FIRST_LAYER);
  await page.mouse.click(sleep.x, sleep.y);
  assert.match(await page.textContent("[data-card=sleep]"), /woken by timer/);
  assert(await page.isVisible(".details .busy"));
});

test("a trace of only checkpoints or only samples opens on them", async (t) => {
  const page = await visit(t, ["samples/boot/two-cpus.bin"]);
  assert(await page.isVisible("[data-card=boot]"));

  const samples = join(scratch, "samples.txt");
  const sample = (n) =>
    `[${100 * n}] Event vm_profile: pcpuid=0 seqid=${n} vm_profile_seqid=${n} vmid=1 num_bt=0 pc=1104 is_sk=0\n`;
  writeFileSync(samples, [1, 2, 3].map(sample).join(""));
  assert(await (await visit(t, [samples])).isVisible(".flames"));
});

test("a wait during a shutdown has its cause", needsCorpus, async (t) => {
  const hash = `#pane=timeline&find=vcpu+0&view=${3860 * MS}_${3880 * MS}`;
  const page = await visit(t, [join(CORPUS, "corpus/kvm/linux-guest.v7.dat.zst")], hash);
  await clickAt(page, 3873 * MS, HEADING + FIRST_LAYER);
  assert.match(parameter(page, "pick"), /states/);
  assert.match(await page.textContent(".details .answer"), /waited .* for CPU \d.*kworker/);
});

test("the longest wait of a histogram is the one that is selected", needsCorpus, async (t) => {
  const page = await visit(t, [join(CORPUS, "corpus/qnx/q66-arm-busy.kev.zst")]);
  await click(page, ".figures .link:text-is('2.43 s')");
  assert.equal(await fact(page, "Length"), "2.43 s");
  assert.match(await page.textContent(".explanation h3"), /2\.43\ss/);
});
