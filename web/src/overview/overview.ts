// The first pane: what the trace holds, what was found, and where the time went.

import type { App } from "../app";
import { type Child, failure, fill, h, notice } from "../dom";
import { count, counted } from "../format";
import { decode } from "../timeline/tiles";
import type { Counts, Findings, Layer, LayerKind, Moments, Summary } from "../types";
import { card, link, stack, table, trackLink } from "../widgets";
import { findingsCard, rankingCard } from "./findings";
import { histogramsCard } from "./histograms";
import { handlerCards, timeCards } from "./tables";

/** Further warnings are listed with the caveats. */
const FIRST_WARNINGS = 5;

function facts({ trace, store }: App, { events, lost: missing, gaps }: Counts): HTMLElement {
  const { layout, clock, bounds } = trace;
  const tracks = (kind: string): number[] =>
    layout.groups.filter((it) => it.kind === kind).map((it) => it.tracks.length);
  const [vms, devices] = [tracks("vm").length, tracks("devices")[0] ?? 0];
  const threads = layout.tracks.filter(
    (track) => track.task?.kind === "thread" && track.layers.length,
  ).length;
  const cpus = layout.tracks.filter(
    (track) => track.name.startsWith("CPU") && track.cpu !== null,
  ).length;
  const showAll = (dock: "details" | "events") => (): void =>
    store.go({ pane: "timeline", view: bounds, dock });
  const showLongestGap = (): void => {
    const longest = document.querySelector<HTMLElement>("[data-card=gaps] tbody button");
    if (longest) longest.click();
    else showAll("details")();
  };
  const fact = (name: string, value: string, onclick = showAll("details")): HTMLElement =>
    h(
      "button",
      { class: "fact", "data-fact": name, onclick },
      h("b", {}, value),
      h("span", {}, name),
    );
  const lost = fact("lost", gaps && !missing ? "some" : count(missing), showLongestGap);
  lost.classList.toggle("bad", gaps > 0);
  return h(
    "div",
    { class: "facts" },
    fact(
      "duration",
      clock.duration(Math.max(0, Math.min(bounds.until, layout.duration) - bounds.from)),
    ),
    fact("events", count(events), showAll("events")),
    lost,
    cpus > 0 && fact(cpus === 1 ? "CPU" : "CPUs", count(cpus)),
    vms > 0 && fact(vms === 1 ? "VM" : "VMs", count(vms)),
    threads > 0 && fact(threads === 1 ? "thread" : "threads", count(threads)),
    devices > 0 && fact(devices === 1 ? "device" : "devices", count(devices)),
  );
}

/** What bears on every figure, such as a file that is cut, comes before them all. */
function warnings({ trace: { layout } }: App): Child {
  const lines = [
    ...layout.warnings.slice(0, FIRST_WARNINGS),
    layout.hz === null && "The clock's rate is not known, so times are in ticks (t). Pass --hz.",
  ].filter(Boolean);
  return (
    lines.length > 0 &&
    h(
      "div",
      { class: "warnings", role: "note" },
      lines.map((text) => h("p", {}, text)),
    )
  );
}

async function gapsCard({ trace, source, store }: App): Promise<Child> {
  const { layout, bounds, clock } = trace;
  const places = layout.tracks.flatMap(({ layers }, track) =>
    layers
      .filter((layer) => layout.layers[layer]?.kind === "gaps")
      .map((layer) => ({ track, layer })),
  );
  if (places.length === 0) return null;
  const shift = Math.ceil(Math.log2(Math.max(1, (bounds.until - bounds.from) / 256)));
  const tiles = await source.tiles(
    places.map((place) => place.layer),
    bounds,
    shift,
  );
  const gaps = tiles.flatMap((tile, index) =>
    decode(tile).map(({ peak }) => ({ ...peak, track: places[index]?.track ?? 0 })),
  );
  gaps.sort((a, b) => b.end - b.start - (a.end - a.start));
  const { lost, gaps: number } = source.exported ? await source.report("summary") : layout;
  const size = lost ? `${counted(lost, "event")} in ` : "";
  const verdict = number > 0 && h("span", { class: "verdict bad" }, size + counted(number, "gap"));
  return card(
    "gaps",
    "Missing events",
    verdict,
    table(["longest gaps", "on", ">length"], gaps, (gap) => [
      link(clock.offset(gap.start), "Show this gap", () => store.reveal({ ...gap, kind: "gaps" })),
      trace.labelOf(gap.track),
      clock.duration(gap.end - gap.start),
    ]),
  );
}

function devicesCard(app: App): Child {
  const { layout, clock } = app.trace;
  const layer = (track: number, kind: LayerKind): Layer | undefined =>
    layout.tracks[track]?.layers
      .map((index) => layout.layers[index])
      .find((it) => it?.kind === kind);
  const times = (track: number, kind: LayerKind = "accesses"): number =>
    layer(track, kind)?.count ?? 0;
  const tracks = (layout.groups.find((group) => group.kind === "devices")?.tracks ?? []).toSorted(
    (a, b) => times(b) - times(a),
  );
  return (
    tracks.length > 0 &&
    card(
      "devices",
      "Devices",
      h("span", { class: "aside" }, "in the whole trace"),
      table(["device", "", ">accesses", ">longest", ">IRQ changes", ">DMA"], tracks, (track) => {
        const longest = layer(track, "accesses")?.peak;
        return [
          trackLink(app, track, app.trace.labelOf(track)),
          stack([["vmm", times(track)]], times(tracks[0] ?? 0)),
          count(times(track)),
          longest ? clock.duration(longest) : "–",
          count(times(track, "signals")),
          count(times(track, "transfers")),
        ];
      }),
    )
  );
}

export function overview(app: App): HTMLElement {
  const { source, trace } = app;
  const columns = h("div", { class: "columns", "aria-busy": "true" });
  const totals = facts(app, trace.layout);
  const known: { summary?: Summary; why?: Findings; moments?: Moments; gaps?: Child } = {};
  const draw = (): void => {
    const { summary, why, moments, gaps } = known;
    const busy = (id: string, title: string): Child =>
      card(id, title, null, notice("busy", "Reading the trace…"));
    const caveats = [...(summary?.caveats ?? []), ...(why?.caveats ?? [])];
    const notes = [
      ...trace.layout.warnings.slice(FIRST_WARNINGS),
      ...caveats
        .filter((one, index) => caveats.findIndex((other) => other.kind === one.kind) === index)
        .map((it) => it.text),
    ];
    fill(
      columns,
      h(
        "div",
        {},
        why ? findingsCard(app, why) : busy("pending", "Findings"),
        why && moments && histogramsCard(app, why, moments),
        why && rankingCard(app, why),
        gaps,
        notes.length > 0 &&
          card(
            "notes",
            "What this trace cannot tell",
            null,
            h(
              "ul",
              { class: "notes" },
              notes.map((text) => h("li", {}, text)),
            ),
          ),
      ),
      h(
        "div",
        {},
        summary
          ? [
              timeCards(app, summary, moments),
              devicesCard(app),
              handlerCards(app, summary, moments),
            ]
          : busy("pending", "Where the time went"),
      ),
    );
  };
  const load = async (): Promise<void> => {
    draw();
    // An export may hold only a part of the trace.
    if (source.exported) fill(totals, [...facts(app, await source.report("summary")).children]);
    known.gaps = await gapsCard(app);
    for (const name of ["summary", "why", "moments"] as const) {
      Object.assign(known, { [name]: await source.report(name) });
      draw();
    }
  };
  void load()
    .catch((error: unknown) => fill(columns, failure(error)))
    .finally(() => columns.removeAttribute("aria-busy"));
  return h("div", { class: "overview", tabindex: -1 }, warnings(app), totals, columns);
}
