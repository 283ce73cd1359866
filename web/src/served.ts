// Answers from `hvtrace view`.

import { parse, type Source } from "./source";
import type { Overview, Slice } from "./types";

type Parameters = Record<string, string | number | boolean | undefined>;

async function request(
  route: string,
  parameters: Parameters,
  signal?: AbortSignal,
): Promise<Response> {
  const query = new URLSearchParams();
  for (const [name, value] of Object.entries(parameters)) {
    if (value !== undefined) query.set(name, String(value));
  }
  const response = await fetch(`${route}?${query}`, { signal: signal ?? null }).catch(() => {
    throw new Error("The viewer has stopped. Run hvtrace view again, and open its new address.");
  });
  if (!response.ok) throw new Error(await response.text());
  return response;
}

async function get<T>(
  route: string,
  parameters: Parameters = {},
  signal?: AbortSignal,
): Promise<T> {
  const response = await request(route, parameters, signal);
  return parse(await response.text()) as T;
}

export function served(): Source {
  let overview: Promise<Overview> | undefined;
  return {
    exported: null,
    progress: () => get("progress"),
    layout: () => get("layout"),
    overview: () => (overview ??= get("overview")),
    boot: () => get("boot"),
    async tiles(layers, { from, until }, shift) {
      const response = await request("slices", { layers: layers.join(), from, until, shift });
      const slices = (await response.json()) as Slice[];
      return slices.map((slice) => ({ from, until, shift, slice }));
    },
    heat: (range, signal) => get("heat", { ...range }, signal),
    gaps: (range, signal) => get("gaps", { ...range }, signal),
    events: ({ filters, from, until, backwards, limit }, signal) =>
      get("events", { ...filters, from, until, backwards, limit }, signal),
    statistics: (range, signal) => get("statistics", { ...range }, signal),
    profile: (range, signal) => get("profile", { ...range }, signal),
    explain: (query, signal) => get("explain", { ...query }, signal),
  };
}
