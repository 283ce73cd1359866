// What does not depend on the kind of trace.

import assert from "node:assert/strict";
import { readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { pathToFileURL } from "node:url";
import { assertDuration, assertExplanation, assertSummary, number, pixelsOf } from "./figures.js";
import {
  browser,
  hvtrace,
  json,
  open,
  parameter,
  root,
  rows,
  scratch,
  settled,
  visit,
} from "./support.js";

const KVM = "samples/kvm/two-vms.dat.zst";

/** A VM that runs, waits once behind a thread, and runs again; later its CPU loses events. */
function writeTrace(file, name) {
  const [vcpu, other] = [`${name}-100 (100)`, "other-200 (200)"];
  const change = (from, fromPid, to, toPid) =>
    `sched_switch: prev_comm=${from} prev_pid=${fromPid} prev_prio=120 prev_state=R ==> next_comm=${to} next_pid=${toPid} next_prio=120`;
  const exit =
    "kvm_exit: vcpu 0 reason io rip 0x1000 info1 0x0 info2 0x0 intr_info 0x0 error_code 0x0";
  const entry = "kvm_entry: vcpu 0, rip 0x1000";
  const line = (who, ms, event) => `${who} [000] d..2. ${(1 + ms / 1000).toFixed(6)}: ${event}`;
  const lines = [
    "# tracer: nop",
    line(other, 0, change("other", 200, name, 100)),
    line(vcpu, 1, entry),
    line(vcpu, 10_000, exit),
    line(vcpu, 10_001, change(name, 100, "other", 200)),
    line(other, 10_007, change("other", 200, name, 100)),
    line(vcpu, 10_008, entry),
    line(vcpu, 60_000, exit),
    "CPU:0 [LOST 1234 EVENTS]",
    line(vcpu, 80_000, entry),
    line(vcpu, 100_000, exit),
  ];
  writeFileSync(join(scratch, file), `${lines.join("\n")}\n`);
  return join(scratch, file);
}

test("a VM named <script> stays text, served and exported", async (t) => {
  const name = "<script>alert(1)</script><b>";
  const trace = writeTrace("<img src=x onerror=alert(2)>.txt", name);
  const report = join(scratch, "markup.html");
  hvtrace("view", trace, "--export", report);
  const exported = await open(await browser(), pathToFileURL(report).href);
  for (const page of [await visit(t, [trace]), exported]) {
    assert((await page.textContent("[data-card=tasks]")).includes(`${name} (VM 100) vCPU 0`));
    assert((await page.textContent("h1")).includes("<img src=x"));
    await page.click(".delays .finding");
    await settled(page);
    assert((await page.textContent(".explanation")).includes(name));
    await page.keyboard.press("e");
    await settled(page);
    assert((await page.textContent(".events tbody")).includes(name));
    assert.equal(await page.locator("img, main script").count(), 0);
    assert.deepEqual(page.problems, []);
  }
  await exported.close();
});

test("a wait of a fourteenth of a pixel stays visible, and lost time is hatched", async (t) => {
  const page = await visit(t, [writeTrace("rare.txt", "vm")]);
  assert.equal(await page.textContent("[data-fact=lost] b"), "1,234");
  assert.deepEqual(await rows(page, "[data-card=gaps]"), [
    ["60.000000000s", "CPU 0", "20.0 s", "1,234"],
  ]);
  await page.click("[data-fact=lost]");
  await settled(page);
  assert.equal(await page.textContent("[data-fact=Length]"), "20.0 s");
  await page.keyboard.press("Escape");
  await page.keyboard.press("0");
  await page.keyboard.press("2");
  await page.fill("[name=find]", "vCPU");
  await settled(page);
  assert((await pixelsOf(page, "runnable")) >= 15);
  await page.fill("[name=find]", "CPU 0");
  await settled(page);
  assert((await pixelsOf(page, "lost")) >= 1500);
  await page.fill("[name=find]", "nothing");
  await settled(page);
  assert.match(await page.textContent(".timeline .notice"), /No track has “nothing”/);
});

test("a cut file, or one with no clock rate, says so above its figures", async (t) => {
  const whole = readFileSync(join(root, "samples/xen/noisy-neighbour.xentrace.zst"));
  const cut = join(scratch, "cut.xentrace.zst");
  writeFileSync(cut, whole.subarray(0, 30_000));
  const page = await visit(t, [cut]);
  const lines = await page.locator(".overview > .warnings:first-child p").allTextContents();
  assert.match(lines.join(), /stream is cut/);

  const rateless = await visit(t, ["samples/eventlib/two-cpus.txt"], "#pane=overview");
  assert.match(await rateless.textContent(".overview > .warnings:first-child"), /Pass --hz/);
});

test("the keyboard alone selects a wait, which is explained as by why --at", async (t) => {
  const page = await visit(t, [KVM], "#pane=timeline&view=1000000000_1030000000&find=147)+vcpu");
  const press = (key) => page.keyboard.press(key).then(() => settled(page));
  for (const key of ["ArrowDown", "ArrowDown", "ArrowRight"]) await press(key);
  for (let n = 0; n < 12 && !/runnable/.test(await page.textContent(".details h3")); n++)
    await press("ArrowRight");
  const [, start, end] = parameter(page, "pick").split("_").map(Number);
  await assertExplanation(
    page,
    KVM,
    "--vm",
    "147",
    "--vcpu",
    "0",
    "--at",
    `+${Math.floor((start + end) / 2)}`,
  );

  await press("t");
  assert.equal(await page.getAttribute("html", "data-theme"), "dark");
  await press("?");
  assert.match(await page.textContent("dialog[open]"), /Zoom in and out/);
  await press("Escape");

  await page.server.stop();
  await page.keyboard.press("0");
  assert.match(await page.textContent(".timeline [role=alert]"), /The viewer has stopped/);
});

test("a figure leads to its moment, Back returns, and the flame graph is profile's", async (t) => {
  const page = await visit(t, [KVM]);
  const { exits, hz } = json("summary", KVM);
  await page.locator("[data-card=exits] tbody tr").first().click();
  await settled(page);
  const [, start] = parameter(page, "pick").split("_").map(Number);
  const within = json("summary", KVM, "--from", `+${start}`, "--until", `+${start + 1}`);
  assert.deepEqual(
    within.exits.map(({ reason, max }) => [reason, max]),
    [[exits[0].reason, exits[0].max]],
  );
  assertDuration(await page.textContent(".details dd"), exits[0].max, hz);
  await page.goBack();
  assert(await page.isVisible("[data-card=exits]"));

  await page.goto(`${page.server.address}#pane=timeline&dock=profile&range=500000000_900000000`);
  await settled(page);
  const profile = json("profile", KVM, "--from", "+500000000", "--until", "+900000000");
  assert.equal(
    number((await page.textContent("[data-fact=samples]")).split(" ")[0]),
    profile.total,
  );
  const vm = profile.functions.find(({ kind }) => kind === "vm");
  const frame = page.getByLabel(`${vm.name}: ${vm.total.toLocaleString("en-US")} exits`);
  await frame.click();
  assert.equal(await frame.evaluate((it) => it.style.width), "100%");
});

test("an export works with no server, and knows its limits", async () => {
  const [report, range] = [join(scratch, "report.html"), ["--from", "0.2s", "--until", "1s"]];
  hvtrace("view", KVM, "--export", report, ...range);
  assert(readFileSync(report).length < 8e6);
  const page = await open(await browser(), pathToFileURL(report).href, { offline: true });
  const summary = json("summary", KVM, ...range);
  await assertSummary(page, ".overview", summary);
  assert.equal(number(await page.textContent("[data-fact=events] b")), summary.events);
  await page.keyboard.press("n");
  await settled(page);
  await assertExplanation(page, KVM, ...range);
  assert((await pixelsOf(page, "runnable")) > 1000);
  await page.keyboard.press("m");
  assert.match(await page.textContent(".details [role=alert]"), /cannot sum up a range/);
  assert.deepEqual(page.problems, []);
  await page.close();
});

test("the waterfall is boot's, and a step leads to the timeline", async (t) => {
  const log = "samples/boot/two-cpus.bin";
  const page = await visit(t, [log], "#pane=boot");
  const [{ steps, hz }, shown] = [json("boot", log), await rows(page, "[data-card=boot]")];
  assert.deepEqual(
    shown.map((cells) => cells.slice(0, 3)),
    steps.map(({ name, stage, cpu }) => [name, stage, `${cpu}`]),
  );
  shown.forEach((cells, index) => assertDuration(cells[4], steps[index].took, hz));
  await page.getByText(steps[3].name).click();
  await settled(page);
  assertDuration(await page.textContent("[data-fact=Length]"), steps[3].took, hz);
});
