// The cards, tables, bars and links that every pane is made of.

import type { App } from "./app";
import { type Child, h, swatch } from "./dom";
import { count } from "./format";
import { showTrack } from "./navigate";
import { css, type Ink } from "./theme";

const FIRST_ROWS = 8;

export function card(id: string, title: string, aside: Child, ...body: Child[]): HTMLElement {
  return h(
    "section",
    { class: "card", "data-card": id },
    h("header", {}, h("h2", {}, title), aside),
    body,
  );
}

/** `figure` is the time that the details will show once the link has been followed. */
export function link(
  text: Child,
  title: string,
  onclick: () => unknown,
  figure?: string,
): HTMLElement {
  return h("button", { class: "link", title, onclick, "data-figure": figure }, text);
}

export function badge(isAlarm: boolean): Child {
  return isAlarm && h("span", { class: "badge" }, "Alarm");
}

/** Shows the first items, and a button for more. */
export function someOf<T>(
  items: T[],
  first: number,
  list: HTMLElement,
  make: (item: T) => HTMLElement,
): Child {
  const button = h("button", { class: "more", onclick: () => add(200) });
  const add = (more: number): void => {
    list.append(...items.slice(list.children.length, list.children.length + more).map(make));
    button.textContent = `${count(items.length - list.children.length)} more`;
    button.hidden = list.children.length === items.length;
  };
  add(items.length === first + 1 ? first + 1 : first);
  return button;
}

/** A heading that starts with `>` is that of a column of numbers. A click anywhere in a row follows its first link. */
export function table<T>(
  headings: string[],
  rows: T[],
  cells: (row: T) => Child[],
  first = FIRST_ROWS,
): Child {
  const style = (column: number): string =>
    headings[column]?.startsWith(">") ? "number" : headings[column] ? "name" : "graphic";
  const onclick = ({ target, currentTarget }: MouseEvent): void => {
    if (!(target as Element).closest("button"))
      (currentTarget as Element).querySelector("button")?.click();
  };
  const body = h("tbody");
  const more = someOf(rows, first, body, (row) =>
    h(
      "tr",
      { onclick },
      cells(row).map((cell, column) => h("td", { class: style(column) }, cell)),
    ),
  );
  const head = headings.map((text, column) =>
    h("th", { class: style(column), scope: "col" }, text.replace(">", "")),
  );
  return [
    h("div", { class: "table" }, h("table", {}, h("thead", {}, h("tr", {}, head)), body)),
    more,
  ];
}

export function stack(parts: [Ink, number][], whole: number): HTMLElement {
  const part = ([ink, ticks]: [Ink, number]): Child =>
    ticks > 0 && h("span", { style: { width: `${(100 * ticks) / whole}%`, background: css(ink) } });
  return h("div", { class: "stack" }, parts.map(part));
}

export function legend(entries: [Ink, string][]): HTMLElement {
  return h(
    "div",
    { class: "legend" },
    entries.map(([ink, text]) => h("span", {}, swatch(css(ink)), text)),
  );
}

/** A track's name, which selects the track unless `onclick` does something else with it. */
export function trackLink(
  app: App,
  track: number | null | undefined,
  label = app.trace.labelOf(track ?? undefined),
  onclick: (track: number) => unknown = (track) => showTrack(app, track),
): Child {
  if (!app.trace.isDrawn(track)) return label;
  const isTask = app.trace.layout.tracks[track]?.task;
  const text = [isTask && swatch(css(app.trace.inkOf(track))), label];
  return link(text, `Show ${label} on the timeline`, () => onclick(track));
}
