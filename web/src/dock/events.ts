// The table of events. It starts at the selection, or else where the view does.

import type { App } from "../app";
import { type Child, failure, h, notice, Slot } from "../dom";
import type { EventRow, Filters, Range } from "../types";
import { FILTERS } from "../types";
import { rested } from "./details";

const PAGE = 100;
const HINTS: Record<keyof Filters, [label: string, example: string]> = {
  search: ["Search", "any text"],
  event: ["--event", "sched*,!*wake"],
  where: ["--where", "port >= 0x3f8 and not write"],
  cpu: ["--cpu", "0,2-3"],
  vm: ["--vm", "3,web*"],
};

function filterForm({ store, source }: App): HTMLElement {
  const input = (name: keyof Filters): HTMLInputElement =>
    h("input", { name, placeholder: HINTS[name][1], spellcheck: "false", autocomplete: "off" });
  const inputs = FILTERS.filter((name) => !source.exported || name === "search").map(
    (name) => [name, input(name)] as const,
  );
  store.watch(["filters"], () =>
    inputs.forEach(([name, input]) => (input.value = store.state.filters[name])),
  );
  const apply = (): void =>
    store.set({
      filters: {
        ...store.state.filters,
        ...Object.fromEntries(inputs.map(([name, input]) => [name, input.value])),
      },
    });
  return h(
    "div",
    { class: "filters", role: "search", onchange: apply },
    inputs.map(([name, input]) =>
      h("label", { class: name }, h("span", {}, HINTS[name][0]), input),
    ),
    source.exported &&
      h(
        "span",
        { class: "aside" },
        "This report holds its first events, and those at each finding.",
      ),
  );
}

export function events(app: App): HTMLElement {
  const { store, source, trace } = app;
  const slot = new Slot(h("div", { class: "answer" }));
  /** The table itself is moving the selection, and must stay where it is. */
  let isLeading = false;

  const select = (row: EventRow, line: HTMLElement): void => {
    slot.element.querySelector(".selected")?.classList.remove("selected");
    line.classList.add("selected");
    const { from, until } = store.state.view;
    const half = (until - from) / 2;
    const view =
      row.time < from || row.time > until
        ? { view: { from: row.time - half, until: row.time + half } }
        : {};
    isLeading = true;
    store.set({
      pick: { track: trace.trackOfCpu(row.cpu) ?? 0, start: row.time, end: row.time },
      ...view,
    });
    isLeading = false;
  };
  const onkeydown = (event: KeyboardEvent): void => {
    const line = event.currentTarget as HTMLElement;
    const next =
      event.key === "ArrowDown"
        ? line.nextElementSibling
        : event.key === "ArrowUp"
          ? line.previousElementSibling
          : null;
    if (next) event.preventDefault();
    (next as HTMLElement | null)?.focus();
  };
  const line = (row: EventRow, index: number): HTMLElement => {
    const element = h(
      "tr",
      {
        class: row.gap && "gap",
        tabindex: index ? -1 : 0,
        onkeydown,
        onfocus: () => select(row, element),
      },
      h("td", { class: "number" }, trace.clock.offset(row.time)),
      h("td", { class: "number" }, String(row.cpu)),
      h("td", { class: "event" }, row.name),
      h(
        "td",
        { class: "fields" },
        row.fields.map(([name, value]) => [h("span", {}, `${name}=`), `${value} `]),
      ),
    );
    return element;
  };

  const list = async (bounds: Range, start: number, signal: AbortSignal): Promise<Child> => {
    const body = h("tbody");
    const rest = {
      earlier: { from: bounds.from, until: start },
      later: { from: start, until: bounds.until },
    };
    const extend = async (way: keyof typeof rest, signal: AbortSignal): Promise<void> => {
      const backwards = way === "earlier";
      const { rows, more } = await source.events(
        { ...rest[way], filters: store.state.filters, backwards, limit: PAGE },
        signal,
      );
      const times = rows.map((row) => row.time);
      if (backwards) rest.earlier.until = Math.min(rest.earlier.until, ...times);
      else rest.later.from = Math.max(rest.later.from - 1, ...times) + 1;
      body[backwards ? "prepend" : "append"](...rows.map(line));
      buttons[way].hidden = !more;
    };
    const button = (way: keyof typeof rest, text: string): HTMLButtonElement => {
      const onclick = (): void => {
        element.disabled = true;
        void extend(way, new AbortController().signal)
          .catch((error: unknown) => slot.show(failure(error)))
          .finally(() => (element.disabled = false));
      };
      const element = h("button", { class: "more", onclick }, text);
      return element;
    };
    const buttons = {
      earlier: button("earlier", "Earlier events"),
      later: button("later", "Later events"),
    };
    buttons.earlier.hidden = start <= bounds.from;
    await rested(signal);
    await extend("later", signal);
    const head = h(
      "tr",
      {},
      ["time", "CPU", "event", "fields"].map((text, column) =>
        h("th", { class: column < 2 && "number", scope: "col" }, text),
      ),
    );
    const where = store.state.range ? " in the range" : start > bounds.from ? " from here on" : "";
    const none = body.children.length === 0 && notice("empty", `No event${where} matches.`);
    buttons.earlier.addEventListener("click", () => none && none.remove());
    return [buttons.earlier, h("table", {}, h("thead", {}, head), body), none, buttons.later];
  };

  let shown = "";
  store.watch(["pick", "range", "view", "filters", "dock", "pane"], () => {
    const { pick, range, view, filters, dock, pane } = store.state;
    const bounds = range ?? { from: trace.bounds.from, until: trace.bounds.until + 1 };
    const picked = pick && pick.end >= view.from && pick.start <= view.until ? pick.start : null;
    const start = Math.max(bounds.from, Math.ceil(picked ?? range?.from ?? view.from));
    if (
      pane !== "timeline" ||
      dock !== "events" ||
      shown === (shown = JSON.stringify([bounds, start, filters])) ||
      isLeading
    )
      return;
    slot.element.scrollTop = 0;
    void slot.load("Searching…", (signal) => list(bounds, start, signal));
  });
  return h("div", { class: "events" }, filterForm(app), slot.element);
}
