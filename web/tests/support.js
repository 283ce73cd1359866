// Starts the real binary and a real browser. HVTRACE names the binary, and CHROMIUM the browser.

import assert from "node:assert/strict";
import { execFileSync, spawn } from "node:child_process";
import { once } from "node:events";
import { existsSync, mkdirSync } from "node:fs";
import { delimiter, join, resolve } from "node:path";
import { createInterface } from "node:readline";
import { chromium } from "playwright-core";

export const root = resolve(import.meta.dirname, "../..");
export const scratch = join(root, "target/xtask/viewer");
const binary = process.env.HVTRACE ?? join(root, "target/debug/hvtrace");
mkdirSync(scratch, { recursive: true });

export function hvtrace(...args) {
  const options = { cwd: root, encoding: "utf8", maxBuffer: 1 << 28, stdio: "pipe" };
  return execFileSync(binary, args, options);
}

/** A command's JSON. Ticks may pass 2^53, so moments come as big integers. */
export function json(...args) {
  const text = hvtrace(...args, "--json").replace(/"(first|start|end)": (\d+)/g, '"$1": "$2n"');
  return JSON.parse(text, (_, value) =>
    /^\d+n$/.test(typeof value === "string" && value) ? BigInt(value.slice(0, -1)) : value,
  );
}

let launched;

/** One browser for all tests. */
export function browser() {
  return (launched ??= launch());
}

export async function closeBrowser() {
  await (await launched)?.close();
}

export function launch() {
  const onPath = process.env.PATH.split(delimiter).map((folder) => join(folder, "chromium"));
  const executablePath = process.env.CHROMIUM ?? onPath.find(existsSync);
  assert(executablePath, "chromium is not on PATH: run scripts/setup web");
  return chromium.launch({ executablePath, args: ["--disable-gpu", "--disable-quic"] });
}

export async function serve(args, env = {}) {
  const child = spawn(binary, ["view", "--no-open", ...args], {
    cwd: root,
    env: { ...process.env, ...env },
  });
  let errors = "";
  child.stderr.on("data", (text) => (errors += text));
  const ended = once(child, "close");
  const [address] = await Promise.race([once(createInterface(child.stdout), "line"), ended]);
  assert.match(String(address), /^http:/, errors);
  return { address, stop: () => (child.kill(), ended) };
}

/**
 * A page whose `problems` are its script errors and its requests to anywhere else. With
 * FRESH_BUNDLE set it takes the bundle from disk, so that work on the page needs no cargo.
 */
export async function open(browser, address, options = {}) {
  const viewport = { width: 1440, height: 900 };
  const page = await browser.newPage({ viewport, ...options });
  const base = address.split("#")[0];
  page.problems = [];
  page.setDefaultTimeout(30_000);
  page.on("pageerror", (error) => page.problems.push(error.stack));
  page.on(
    "dialog",
    (dialog) => page.problems.push(`a script ran: ${dialog.message()}`) && dialog.dismiss(),
  );
  page.on(
    "console",
    (line) => /Content Security/.test(line.text()) && page.problems.push(line.text()),
  );
  page.on(
    "request",
    (request) => request.url().startsWith(base) || page.problems.push(request.url()),
  );
  if (process.env.FRESH_BUNDLE) {
    await page.route(/viewer\.(js|css)$/, (route) =>
      route.fulfill({
        path: join(root, "crates/hvtrace-view/assets", route.request().url().split("/").at(-1)),
      }),
    );
  }
  await page.goto(address);
  await settled(page);
  return page;
}

/** Waits until nothing in sight is loading, and the address is up to date. */
export async function settled(page) {
  const isIdle = () =>
    document.querySelector("main") !== null &&
    ![...document.querySelectorAll("[aria-busy=true]")].some((it) => it.checkVisibility());
  do {
    await page.waitForFunction(isIdle);
    // The page's own timer for the address is shorter, so it fires first.
    await page.evaluate(() => new Promise((resolve) => window.setTimeout(resolve, 130)));
  } while (!(await page.evaluate(isIdle)));
}

export function parameter(page, name) {
  return new URLSearchParams(new URL(page.url()).hash.slice(1)).get(name);
}

/** The text of each cell of the visible rows under `selector`. */
export function rows(page, selector) {
  return page
    .locator(`${selector} tbody tr:visible`)
    .evaluateAll((all) => all.map((row) => [...row.cells].map((cell) => cell.textContent.trim())));
}

/** A page of a new viewer. Both end with the test, which fails if the page had a problem. */
export async function visit(t, args, hash = "") {
  const server = await serve(args);
  t.after(server.stop);
  const page = await open(await browser(), server.address + hash);
  t.after(() => page.close().then(() => assert.deepEqual(page.problems, [])));
  return Object.assign(page, { server });
}

/** Goes to another state of the same page, as a pasted address does. */
export async function goTo(page, hash) {
  await page.evaluate((hash) => (window.location.hash = hash), hash);
  await settled(page);
}

export async function back(page) {
  await page.evaluate(() => window.history.back());
  await settled(page);
}

export async function press(page, ...keys) {
  for (const key of keys) {
    await page.keyboard.press(key);
    await settled(page);
  }
}

export async function click(page, selector) {
  await page.locator(selector).first().click();
  await settled(page);
}

/** One line of the details' left side. */
export function fact(page, name) {
  return page.textContent(`.details [data-fact="${name}"]`);
}

/** The first two numbers of `view` or `range` in the address. */
export function bounds(page, name) {
  return parameter(page, name)?.split("_").map(Number);
}
