// Holds the figures on the page to the command line's JSON. It reads the page's text back into
// numbers, so it shares no code with the page.

import assert from "node:assert/strict";
import { hvtrace, rows } from "./support.js";

const SECONDS = { ns: 1e-9, µs: 1e-6, ms: 1e-3, s: 1 };
const TICKS = { t: 1, kt: 1e3, Mt: 1e6, Gt: 1e9 };

export function number(text) {
  return Number(text.replaceAll(",", ""));
}

/** To the last digit that is shown. */
export function assertDuration(text, ticks, hz) {
  const [digits, unit] = text.split(" ");
  const size = unit === undefined ? 0 : (TICKS[unit] ?? SECONDS[unit] * hz);
  const step = size / 10 ** (digits.split(".")[1]?.length ?? 0);
  assert(
    Math.abs(number(digits) * size - ticks) <= step * 0.5001,
    `${text} is not ${ticks} ticks at ${hz} Hz`,
  );
}

export function assertShare(text, part, whole) {
  const shown = { "<0.1%": 0.025, ">99.9%": 99.975 }[text] ?? parseFloat(text);
  assert(Math.abs(shown - (100 * part) / whole) <= 0.0501, `${text} is not ${part} of ${whole}`);
}

/** The cards under `scope` against `summary --json`. */
export async function assertSummary(
  page,
  scope,
  { hz, duration, cpus, vcpus, exits, calls, interrupts },
) {
  const card = (name) => rows(page, `${scope} [data-card=${name}]`);
  const uses = await page.locator(`${scope} [data-card=cpus] th`).allTextContents();
  const physical = cpus.filter((cpu) => cpu.physical);
  const shown = await card("cpus");
  assert.deepEqual(
    shown.map(([name]) => name),
    physical.map(({ cpu }) => `CPU ${cpu}`),
  );
  shown.forEach((cells, row) => {
    uses
      .slice(2, -1)
      .forEach((use, column) => assertShare(cells[column + 2], physical[row][use], duration));
    assert.equal(number(cells.at(-1)), physical[row].switches);
  });

  const tasks = await card("tasks");
  assert.equal(
    tasks.length > 0,
    vcpus.some((task) => task.running > 0 || task.kind === "vcpu"),
  );
  for (const [label, , running, runnable, blocked, , max] of tasks) {
    const task = vcpus.find((task) => task.label === label);
    assertShare(running, task.running, duration);
    assertShare(runnable, task.runnable, duration);
    assertShare(blocked, task.blocked, duration);
    if (task.wake_latency.count) assertDuration(max, task.wake_latency.max, hz);
  }

  for (const [name, all] of Object.entries({ exits, calls, interrupts })) {
    const shown = await card(name);
    assert(shown.length >= Math.min(8, all.length), `${name} are missing`);
    shown.forEach(([label, , count, ...times], index) => {
      const row = all[index];
      assert.deepEqual([label, number(count)], [row.reason ?? row.name, row.count]);
      if (row.total === null) return;
      [row.total, row.p50, row.p99, row.max].forEach((ticks, at) =>
        assertDuration(times[at], ticks, hz),
      );
    });
  }
}

/** The first explanation in the details against the text of `why` with these arguments. */
export async function assertExplanation(page, ...args) {
  const text = hvtrace("why", ...args, "--top", "20").replace(/\s+/g, " ");
  const title = (await page.textContent(".explanation:first-child h3")).replace(/^Alarm/, "");
  const told = text
    .split(`At ${await page.textContent("[data-fact=From]")}, ${title}:`)[1]
    ?.split(/ At \+?\d/)[0];
  assert(told, `why does not say: ${title}`);
  const causes = await rows(page, ".explanation:first-child");
  assert(causes.length > 0);
  for (const cells of causes) {
    const line = cells.join(" ").split(", while it waited")[0];
    assert(told.includes(line), `${line} is not in ${told}`);
  }
}

/** How many pixels of a canvas, right of the names, have a colour of the stylesheet. */
export function pixelsOf(page, ink, selector = "canvas.tracks") {
  return page.locator(selector).evaluate((canvas, ink) => {
    const colour = window.getComputedStyle(canvas).getPropertyValue(`--${ink}`).trim();
    const wanted = [1, 3, 5].map((at) => parseInt(colour.slice(at, at + 2), 16));
    const { data } = canvas
      .getContext("2d")
      .getImageData(220, 0, canvas.width - 220, canvas.height);
    let count = 0;
    for (let at = 0; at < data.length; at += 4) {
      if (
        data[at + 3] > 100 &&
        wanted.every((value, channel) => Math.abs(data[at + channel] - value) < 3)
      )
        count++;
    }
    return count;
  }, ink);
}
