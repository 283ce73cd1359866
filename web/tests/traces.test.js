// One walk through the page for each kind of trace, with the command line as the judge.

import assert from "node:assert/strict";
import { after, before, describe, test } from "node:test";
import { assertDuration, assertExplanation, assertSummary, number, pixelsOf } from "./figures.js";
import { browser, hvtrace, json, open, parameter, rows, serve, settled } from "./support.js";

/** `ink` is a colour that the timeline must show. */
const TRACES = {
  Xen: {
    args: ["samples/xen/noisy-neighbour.xentrace.zst", "--hz", "2596139000"],
    ink: "vm3",
    vm: "2",
  },
  KVM: { args: ["samples/kvm/two-vms.dat.zst"], ink: "vm1", vm: "147" },
  QNX: { args: ["samples/qnx/control-loop.kev"], ink: "vm0", vm: "4101" },
  "the reference hypervisor": {
    args: ["samples/arm/noisy-neighbour.hvt"],
    ink: "vm1",
    vm: "noisy",
  },
  "a device, with KVM": {
    args: ["kvm", "devices"].map((part) => `samples/devices/vmm-slow.${part}.hvt`),
    ink: "vmm",
    vm: "277",
  },
};

for (const [name, { args, ink, vm }] of Object.entries(TRACES)) {
  describe(name, () => {
    let server, page, summary, why;
    const span = (name) => parameter(page, name)?.split("_").slice(0, 2).map(Number);
    const relative = (time) => Number(time - why.first);
    const press = async (...keys) => {
      for (const key of keys) await page.keyboard.press(key);
      await settled(page);
    };

    before(async () => {
      server = await serve(args);
      [summary, why] = [json("summary", ...args), json("why", ...args)];
      page = await open(await browser(), server.address);
    });
    after(async () => {
      await server?.stop();
      await page?.close();
      assert.deepEqual(page?.problems, []);
    });

    test("the overview has the figures of summary and why", async () => {
      assert.equal(number(await page.textContent("[data-fact=events] b")), summary.events);
      assertDuration(
        await page.textContent("[data-fact=duration] b"),
        summary.duration,
        summary.hz,
      );
      await assertSummary(page, ".overview", summary);

      const text = hvtrace("why", ...args).replace(/\s+/g, " ");
      const findings = await page.locator(".delays .what").allTextContents();
      assert.equal(await page.textContent("[data-card=findings] .verdict"), why.headline[0]);
      assert(findings.length >= Math.min(3, why.delays.length));
      if (findings.length) assert(text.includes(findings[0].replace(/^Alarm/, "")), findings[0]);
      for (const { kind, count } of why.kinds) {
        const bars = await page
          .locator(`[data-kind=${kind}] .bar`)
          .evaluateAll((all) => all.map((bar) => Number(bar.dataset.count)));
        assert.equal(
          bars.reduce((sum, one) => sum + one, 0),
          count,
          kind,
        );
      }
    });

    test("a finding leads to its moment and its explanation", async () => {
      const [delay] = why.delays;
      await page.locator(".delays .finding").first().click();
      await settled(page);
      const [from, until] = span("view") ?? [0, summary.duration];
      assert(from <= relative(delay.start) && until >= relative(delay.end));
      assert(until - from <= 3 * Number(delay.end - delay.start) + 1);
      await assertExplanation(page, ...args);
    });

    test("a shared address shows the same", async () => {
      const picture = (page) =>
        page.locator("canvas.tracks").evaluate((canvas) => {
          const { data } = canvas
            .getContext("2d")
            .getImageData(220, 0, canvas.width - 220, canvas.height);
          return data.reduce((hash, byte) => (hash * 31 + byte) | 0, 0);
        });
      const other = await open(await browser(), page.url());
      assert.equal(await other.textContent(".details"), await page.textContent(".details"));
      assert.equal(await picture(other), await picture(page));
      await other.close();
    });

    test("the wheel and the keys zoom from the whole trace to single ticks", async () => {
      await press("Escape", "0");
      assert.equal(parameter(page, "view"), null);
      assert((await pixelsOf(page, ink)) > 20, `nothing is drawn in ${ink}`);
      await page.mouse.move(900, 200);
      await page.mouse.wheel(0, -400);
      await settled(page);
      const [from, until] = span("view");
      assert(Math.abs(until - from - summary.duration / 4) <= 1);
      await press("d");
      assert(span("view")[0] > from);
      await page.evaluate(() => {
        for (let n = 0; n < 80; n++)
          document.dispatchEvent(new window.KeyboardEvent("keydown", { key: "w" }));
      });
      await settled(page);
      assert.equal(span("view")[1] - span("view")[0], 10);
    });

    test("a range has the figures of summary --from --until", async () => {
      await press("0");
      await page.mouse.move(500, 200);
      await page.mouse.down();
      await page.mouse.move(1100, 200, { steps: 2 });
      await page.mouse.up();
      await settled(page);
      const flags = (await page.textContent(".details code")).split(" ");
      assert.deepEqual([flags[1], flags[3]].map(Number), span("range"));
      await assertSummary(page, ".details", json("summary", ...args, ...flags));
    });

    test("the events are those of print, whatever the filter", async () => {
      await press("e");
      const [from, until] = span("range");
      const assertSame = async (...filters) => {
        const shown = await rows(page, ".events");
        const flags = [
          "--from",
          `+${from}`,
          "--until",
          `+${until}`,
          "-n",
          `${shown.length}`,
          ...filters,
        ];
        const printed = hvtrace("print", "--json", "--raw", ...args, ...flags)
          .trim()
          .split("\n")
          .map(JSON.parse);
        assert(shown.length > 0, `no event has ${filters}`);
        assert.deepEqual(
          shown.map(([, cpu, name]) => [Number(cpu), name]),
          printed.map(({ cpu, name }) => [cpu, name]),
        );
        return printed;
      };
      const filter = async (name, text) => {
        await page.fill(`[name=${name}]`, text);
        await press("Enter");
      };
      const all = await assertSame();
      const isSmall = ([, value]) => Number.isSafeInteger(value);
      const event = all.findLast(({ fields }) => Object.entries(fields).some(isSmall));
      const condition = Object.entries(event.fields).findLast(isSmall).join(" == ");
      await filter("event", event.name);
      await filter("where", condition);
      await assertSame("--event", event.name, "--where", condition);
      await filter("where", "no_such_field > 1");
      assert.match(await page.textContent(".events [role=alert]"), /no_such_field/);
      await filter("where", "");
      await filter("event", "");
      if (vm) {
        await filter("vm", vm);
        await assertSame("--vm", vm);
        await filter("vm", "");
      }
      await filter("search", event.name.toUpperCase());
      const found = await rows(page, ".events");
      assert(
        found.length > 0 &&
          found.every((cells) => cells.join().toLowerCase().includes(event.name.toLowerCase())),
      );
    });
  });
}
