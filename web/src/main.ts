// Waits for the index, then puts the page together.

import { toggleGathering } from "./actions";
import type { App } from "./app";
import { boot } from "./boot";
import { dock } from "./dock/dock";
import { failure, fill, h, hideTip, notice } from "./dom";
import { exported } from "./exported";
import { count, counted } from "./format";
import { Inspector } from "./inspector";
import { followKeys, zoomToSelection } from "./keys";
import { overview } from "./overview/overview";
import { served } from "./served";
import { parse, type Source } from "./source";
import { type State, Store } from "./state";
import { followSystemTheme, toggleTheme } from "./theme";
import { followPointer } from "./timeline/pointer";
import { Timeline } from "./timeline/timeline";
import { Trace } from "./trace";
import type { Export } from "./types";
import { legend } from "./widgets";

function tool(text: string, title: string, onclick: () => unknown): HTMLElement {
  return h("button", { class: "tool", title, "aria-label": title, onclick }, text);
}

function logo(): HTMLElement {
  return h("span", { class: "logo" }, h("i", {}, h("i"), h("i"), h("i")), "hvtrace");
}

async function open(source: Source): Promise<Trace> {
  const { title } = await source.progress();
  document.title = `${title} · hvtrace`;
  const status = h("p", { class: "aside", role: "status" }, "Opening…");
  const splash = h("div", { class: "splash" }, logo(), h("h1", {}, title), h("progress"), status);
  const report = async (): Promise<void> => {
    const { events } = await source.progress();
    status.textContent = `Indexing: ${count(events)} events so far`;
  };
  const timer = setInterval(() => {
    if (!splash.isConnected) fill(document.body, splash);
    // If the server has gone, the request for the layout fails too.
    report().catch(() => undefined);
  }, 200);
  try {
    return new Trace(title, await source.layout(), source.exported);
  } finally {
    clearInterval(timer);
  }
}

function toolbar(timeline: Timeline): HTMLElement {
  const { store, trace } = timeline.app;
  const find = h("input", {
    name: "find",
    placeholder: "Find tracks: web, CPU 3",
    "aria-label": "Find tracks, with commas between their names",
    autocomplete: "off",
    oninput: () => store.set({ find: find.value, gathered: [], scroll: 0 }),
  });
  store.watch(["find"], () => find.value === store.state.find || (find.value = store.state.find));
  const gather = tool("Path", "Show only the tracks that have a part in the selection (C)", () =>
    toggleGathering(timeline.app, timeline.inspector),
  );
  store.watch(["gathered", "pick"], () => {
    const { gathered, pick } = store.state;
    gather.setAttribute("aria-pressed", String(gathered.length > 0));
    gather.toggleAttribute("disabled", gathered.length === 0 && !pick);
  });
  const arrows = tool("Arrows", "Wake-ups, interrupts and messages (L)", () =>
    store.set({ arrows: !store.state.arrows }),
  );
  store.watch(["arrows"], () => arrows.setAttribute("aria-pressed", String(store.state.arrows)));
  const { conditions } = trace.layout;
  const keys: [boolean, string, string][] = [
    [trace.has("states"), "runnable", "waiting for a CPU"],
    [
      trace.has("exits") || trace.has("holders"),
      "hypervisor",
      trace.layout.groups.some((it) => it.kind === "vm") ? "hypervisor" : "switching",
    ],
    [
      trace.has("accesses") ||
        trace.layout.tracks.some(({ task }) => task?.kind === "vcpu" && task.tid),
      "vmm",
      "VMM or device",
    ],
    [trace.has("interrupts") || trace.has("signals"), "interrupt", "interrupt"],
    [conditions.includes("throttled"), "throttled", "throttled"],
    [conditions.includes("paused"), "paused", "paused"],
    [
      conditions.includes("waiting_for_page") || conditions.includes("reclaiming"),
      "memory",
      "memory",
    ],
    [trace.has("requests"), "disk", "disk"],
    [trace.has("holders") || trace.has("states"), "unknown", "unknown"],
    [trace.has("gaps"), "lost-hatch", "events missing"],
  ];
  return h(
    "div",
    { class: "toolbar" },
    find,
    h(
      "div",
      { class: "joined" },
      tool("−", "Zoom out (S)", () => timeline.zoom(2)),
      tool("+", "Zoom in (W)", () => timeline.zoom(0.5)),
      tool("Selection", "Zoom to the selection (F)", () => zoomToSelection(timeline)),
      tool("All", "Show the whole trace (0)", () => store.go({ view: trace.bounds })),
    ),
    gather,
    trace.has("links") && arrows,
    legend(keys.filter(([isShown]) => isShown).map(([, ink, text]) => [ink, text])),
  );
}

function assemble(app: App): void {
  const { store, trace, source } = app;
  const inspector = new Inspector(app);
  const timeline = new Timeline(app, inspector);
  followPointer(timeline);
  const help = followKeys(timeline);
  const panes: [State["pane"], string, HTMLElement][] = [
    ["overview", "Overview", overview(app)],
    [
      "timeline",
      "Timeline",
      h("div", { class: "workbench" }, toolbar(timeline), timeline.element, dock(app, inspector)),
    ],
  ];
  if (trace.layout.checkpoints) {
    panes.push([
      "boot",
      trace.layout.format.startsWith("boot") ? "Boot" : "Checkpoints",
      boot(app),
    ]);
  }
  const tabs = panes.map(([pane, title]) =>
    h("button", { role: "tab", "data-pane": pane, onclick: () => store.go({ pane }) }, title),
  );
  const about = [
    trace.layout.format,
    counted(trace.layout.events, "event"),
    source.exported && "exported report",
  ];
  fill(
    document.body,
    h(
      "header",
      { class: "top" },
      logo(),
      h("nav", { class: "tabs", role: "tablist" }, tabs),
      h("h1", {}, trace.title, h("span", { class: "aside" }, about.filter(Boolean).join(" · "))),
      tool("Theme", "Light or dark (T)", toggleTheme),
      tool("?", "Help (?)", () => help.showModal()),
    ),
    h(
      "main",
      {},
      trace.layout.events
        ? panes.map(([, , element]) => element)
        : notice("empty", "This trace holds no events. ", trace.layout.warnings.join(" ")),
    ),
    help,
  );
  store.watch(["pane"], () => {
    hideTip();
    const shown = Math.max(
      0,
      panes.findIndex(([pane]) => pane === store.state.pane),
    );
    panes.forEach(([pane, , element], index) => {
      tabs[index]?.setAttribute("aria-selected", String(index === shown));
      element.hidden = index !== shown;
      if (index === shown) (pane === "timeline" ? timeline.scroller : element).focus();
    });
  });
}

async function start(): Promise<void> {
  followSystemTheme();
  const data = document.getElementById("export")?.textContent;
  const source = data ? exported(parse(data) as Export) : served();
  const trace = await open(source);
  assemble({ source, trace, store: new Store(trace) });
}

start().catch((error: unknown) =>
  fill(document.body, h("div", { class: "splash" }, logo(), failure(error))),
);
