// Follows every link of the overview, and looks for its figure in what is then selected.

import assert from "node:assert/strict";
import { after, describe, test } from "node:test";
import { closeBrowser, visit } from "./support.js";

after(closeBrowser);

const TRACES = {
  KVM: ["samples/faults/kvm-noisy.hvt"],
  Xen: ["samples/faults/xen-noisy.hvt"],
  QNX: ["samples/qnx/control-loop.kev"],
  "a guest": ["host", "guest"].map((side) => `samples/guests/tsc.${side}.hvt`),
  "a device": ["kvm", "devices"].map((part) => `samples/devices/vmm-slow.${part}.hvt`),
};

/** Runs in the page, since a round trip for each of hundreds of clicks would take minutes. */
async function followAll() {
  const all = (selector) => [...document.querySelectorAll(selector)];
  const text = (selector) => all(selector).map((it) => it.textContent);
  const pause = () => new Promise((resolve) => window.setTimeout(resolve, 5));
  all(".overview .more:not([hidden])").forEach((button) => button.click());

  // The cells of a heat map's row differ only in their time, so every eighth stands for all.
  const links = all(".overview .card :is(.link, .finding, .bar, .heat > :nth-child(8n))");
  const results = [];
  for (const link of links) {
    document.querySelector("[data-pane=overview]").click();
    link.click();
    while (!document.querySelector(".details").checkVisibility()) await pause();
    while (document.querySelector(".details [aria-busy=true]")) await pause();
    const row = link.closest("tr");
    results.push({
      card: link.closest(".card").dataset.card,
      name: link.textContent,
      says: [link.title, link.ariaLabel, (row ?? link).textContent].join(" "),
      // A tag after the cause says whether it is the guest's or the host's.
      cause: row?.lastElementChild.textContent.replace(/(guest|host)$/, ""),
      figure: link.dataset.figure,
      title: text(".details aside h3")[0],
      facts: text(".details dd"),
      explained: text(".details .answer :is(.explanation, .meanwhile)"),
      isDelay: !document.querySelector(".details .answer .notice.empty, .details .answer .cards"),
      errors: text(".details [role=alert]"),
    });
  }
  return results;
}

function check({ card, name, says, cause, figure, title, facts, explained, isDelay, errors }) {
  if (errors.length > 0) return false;
  if (figure) {
    // The left side repeats what the link passed on. The explanation is the server's own finding.
    const isConfirmed = !isDelay || card === "exits" || explained[0]?.includes(figure);
    return says.includes(figure) && facts.includes(figure) && isConfirmed;
  }
  if (card === "ranking") {
    const isInterrupt = cause.includes(`${title} was handled`);
    const culprit = cause.replace(/ held the CPU.*|^.* for /, "");
    return isInterrupt || explained.some((text) => text.includes(name) && text.includes(culprit));
  }
  if (card === "findings") return explained.length > 0 || title === "Range";
  return title.includes(name) || facts.length > 0;
}

// Most of the time goes on waiting for the page to come to rest.
describe("every link of the overview selects its own figure", { concurrency: true }, () => {
  for (const [name, args] of Object.entries(TRACES)) {
    test(name, async (t) => {
      const page = await visit(t, args);
      const isCut = (table) => table.scrollWidth > table.clientWidth;
      for (const table of await page.locator(".overview .table").all()) {
        assert(!(await table.evaluate(isCut)), await table.textContent());
      }
      const results = await page.evaluate(followAll);
      assert(results.filter((result) => result.figure).length > 30);
      assert.deepEqual(
        results.filter((result) => !check(result)),
        [],
      );
    });
  }
});
