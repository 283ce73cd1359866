// The table of events. It starts at the selection, or else where the view does.

import type { App } from "../app";
import { type Child, failure, h, notice, rested, Slot } from "../dom";
import type { State } from "../state";
import { type EventPage, type EventRow, FILTERS, type Filters, type Range } from "../types";

const PAGE = 100;
const HINTS: Record<keyof Filters, [label: string, example: string]> = {
  search: ["Search", "any text"],
  event: ["--event", "sched*,!*wake"],
  where: ["--where", "port >= 0x3f8 and not write"],
  cpu: ["--cpu", "0,2-3"],
  vm: ["--vm", "3,web*"],
};

type Direction = "earlier" | "later";

function filterForm({ store, source }: App): HTMLElement {
  const names = FILTERS.filter((name) => !source.exported || name === "search");
  const labels = names.map((name) => {
    const [label, placeholder] = HINTS[name];
    const input = h("input", {
      name,
      placeholder,
      spellcheck: "false",
      autocomplete: "off",
      onchange: () => store.set({ filters: { ...store.state.filters, [name]: input.value } }),
    });
    store.watch(["filters"], () => (input.value = store.state.filters[name]));
    return h("label", { class: name }, h("span", {}, label), input);
  });
  const note = "This report holds its first events, and those at each finding.";
  return h(
    "div",
    { class: "filters", role: "search" },
    labels,
    source.exported && h("span", { class: "aside" }, note),
  );
}

function moveFocus(event: KeyboardEvent): void {
  const line = event.currentTarget as HTMLElement;
  const neighbours: Record<string, Element | null> = {
    ArrowDown: line.nextElementSibling,
    ArrowUp: line.previousElementSibling,
  };
  const next = neighbours[event.key];
  if (!(next instanceof HTMLElement)) return;
  event.preventDefault();
  next.focus();
}

class EventTable {
  private readonly slot = new Slot(h("div", { class: "answer" }));
  readonly element = this.slot.element;
  /** What the table was last made for. */
  private shown = "";
  /** The table itself has made the selection, and stays where it is until that changes. */
  private isLeading = false;
  private selected: EventRow | null = null;

  constructor(private readonly app: App) {
    app.store.watch(["pick", "range", "view", "filters", "dock", "pane"], () => this.update());
  }

  private update(): void {
    const { trace, store } = this.app;
    const { pick, range, view, filters, dock, pane } = store.state;
    if (pane !== "timeline" || dock !== "events") return;
    const bounds = range ?? { from: trace.bounds.from, until: trace.bounds.until + 1 };
    const picked = pick && pick.end >= view.from && pick.start <= view.until ? pick.start : null;
    const start = Math.max(bounds.from, Math.ceil(picked ?? range?.from ?? view.from));
    const wanted = JSON.stringify([bounds, start, filters]);
    if (wanted === this.shown) return;
    this.shown = wanted;
    if (this.isLeading) return;
    this.element.scrollTop = 0;
    this.selected = null;
    void this.slot.load("Searching…", (signal) => this.list(bounds, start, signal));
  }

  private lead(changed: Partial<State>): void {
    this.isLeading = true;
    this.app.store.set(changed);
    this.isLeading = false;
  }

  private select(row: EventRow, line: HTMLElement): void {
    const { trace, store } = this.app;
    this.element.querySelectorAll(".selected").forEach((it) => it.classList.remove("selected"));
    line.classList.add("selected");
    this.selected = row;
    const { from, until } = store.state.view;
    const half = (until - from) / 2;
    const isInSight = row.time >= from && row.time <= until;
    this.lead({
      pick: { track: trace.trackOfCpu(row.cpu) ?? 0, start: row.time, end: row.time },
      view: isInSight ? { from, until } : { from: row.time - half, until: row.time + half },
    });
  }

  /** A click with Shift measures from the selected event to this one. */
  private measure(event: MouseEvent, row: EventRow, line: HTMLElement): void {
    const other = this.selected?.time;
    if (!event.shiftKey || other === undefined || other === row.time) return;
    event.preventDefault();
    line.classList.add("selected");
    const range = { from: Math.min(other, row.time), until: Math.max(other, row.time) };
    this.lead({ range, pick: null });
  }

  private line(row: EventRow, index: number): HTMLElement {
    const fields = row.fields.map(([name, value]) => [h("span", {}, `${name}=`), `${value} `]);
    const element: HTMLElement = h(
      "tr",
      {
        class: row.gap && "gap",
        tabindex: index ? -1 : 0,
        onkeydown: moveFocus,
        onmousedown: (event: MouseEvent) => this.measure(event, row, element),
        onfocus: () => this.select(row, element),
      },
      h("td", { class: "number" }, this.app.trace.clock.offset(row.time)),
      h("td", { class: "number" }, row.cpu < 0 ? "" : String(row.cpu)),
      h("td", { class: "event", colspan: row.gap && 2 }, row.name),
      !row.gap && h("td", { class: "fields" }, fields),
    );
    return element;
  }

  /** Puts rows above the others, which stay where they are on the screen. */
  private prepend(
    body: HTMLElement,
    lines: HTMLElement[],
    button: HTMLElement,
    more: boolean,
  ): void {
    const anchor = body.firstElementChild;
    const before = anchor?.getBoundingClientRect().top ?? 0;
    body.prepend(...lines);
    button.hidden = !more;
    if (anchor) this.element.scrollTop += anchor.getBoundingClientRect().top - before;
  }

  private async list(bounds: Range, start: number, signal: AbortSignal): Promise<Child> {
    const { source, store } = this.app;
    const body = h("tbody");
    const unread = {
      earlier: { from: bounds.from, until: start },
      later: { from: start, until: bounds.until },
    };
    const extend = async (direction: Direction): Promise<EventPage> => {
      const backwards = direction === "earlier";
      const isContinued = !backwards && body.children.length > 0;
      const query = {
        ...unread[direction],
        filters: store.state.filters,
        backwards,
        isContinued,
        limit: PAGE,
      };
      const page = await source.events(query, signal);
      const lines = page.rows.map((row, index) => this.line(row, index));
      const times = page.rows.map((row) => row.time);
      if (backwards) {
        unread.earlier.until = Math.min(unread.earlier.until, ...times);
        this.prepend(body, lines, buttons.earlier, page.more);
      } else {
        unread.later.from = Math.max(unread.later.from - 1, ...times) + 1;
        body.append(...lines);
        buttons.later.hidden = !page.more;
      }
      none.hidden = body.children.length > 0;
      return page;
    };
    const buttons = {
      earlier: this.moreButton("Earlier events", () => extend("earlier")),
      later: this.moreButton("Later events", () => extend("later")),
    };
    buttons.earlier.hidden = start <= bounds.from;
    const place = store.state.range ? " in the range" : start > bounds.from ? " from here on" : "";
    const none = notice("empty", `No event${place} matches.`);

    await rested(signal);
    const { hints } = await extend("later");
    const headings = ["time", "CPU", "event", "fields"].map((text, column) =>
      h("th", { class: column < 2 && "number", scope: "col" }, text),
    );
    return [
      hints.map((text) => h("p", { class: "warnings", role: "note" }, text)),
      buttons.earlier,
      h("table", {}, h("thead", {}, h("tr", {}, headings)), body),
      none,
      buttons.later,
    ];
  }

  private moreButton(text: string, extend: () => Promise<unknown>): HTMLButtonElement {
    const button = h("button", { class: "more" }, text);
    button.addEventListener("click", async () => {
      button.disabled = true;
      button.setAttribute("aria-busy", "true");
      // A table that has been replaced meanwhile has only been cancelled.
      await extend().catch(
        (error: unknown) => button.isConnected && this.slot.show(failure(error)),
      );
      button.removeAttribute("aria-busy");
      button.disabled = false;
    });
    return button;
  }
}

export function events(app: App): HTMLElement {
  return h("div", { class: "events" }, filterForm(app), new EventTable(app).element);
}
