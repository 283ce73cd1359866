// Below the timeline: the details, the events and the profile of what is selected.

import type { App } from "../app";
import { h } from "../dom";
import type { Inspector } from "../inspector";
import { DOCKS, home } from "../state";
import { details } from "./details";
import { events } from "./events";
import { flames } from "./flames";

const TITLES = { details: "Details", events: "Events", profile: "Profile" };

export function dock(app: App, inspector: Inspector): HTMLElement {
  const { store } = app;
  const panels = { details: details(app, inspector), events: events(app), profile: flames(app) };
  const tabs = DOCKS.map((name) =>
    h("button", { role: "tab", onclick: () => store.set({ dock: name }) }, TITLES[name]),
  );
  store.watch(["dock"], () =>
    DOCKS.forEach((name, index) => {
      tabs[index]?.setAttribute("aria-selected", String(name === store.state.dock));
      panels[name].hidden = name !== store.state.dock;
    }),
  );
  const resize = (height: number): void => {
    element.style.height = `${Math.max(34, Math.min(height, window.innerHeight - 200))}px`;
  };
  const grip: HTMLElement = h("div", {
    class: "grip",
    role: "separator",
    tabindex: 0,
    "aria-label": "Height of the details",
    onpointerdown: (event: PointerEvent) => grip.setPointerCapture(event.pointerId),
    onpointermove: (event: PointerEvent) =>
      grip.hasPointerCapture(event.pointerId) && resize(window.innerHeight - event.clientY),
    onkeydown: ({ key }: KeyboardEvent) =>
      resize(element.offsetHeight + (key === "ArrowUp" ? 40 : key === "ArrowDown" ? -40 : 0)),
  });
  const element = h(
    "div",
    { class: home(app.trace).dock === "profile" ? "dock tall" : "dock" },
    grip,
    h("nav", { class: "tabs", role: "tablist" }, tabs),
    Object.values(panels),
  );
  return element;
}
