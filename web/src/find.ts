// Which tracks the names in "Find" stand for.

import type { Trace } from "./trace";

/** Every way in which the page writes a track's name. */
function namesOf({ layout, groupOf }: Trace, track: number): string[] {
  const { name = "", label = "" } = layout.tracks[track] ?? {};
  const group = layout.groups[groupOf[track] ?? -1]?.label ?? "";
  return [label, `${group} ${name}`].map((text) => text.toLowerCase());
}

/** Whether `text` has `term` from the start of a word on, and not as a part of a longer number. */
function hasWords(text: string, term: string): boolean {
  for (let at = text.indexOf(term); at >= 0; at = text.indexOf(term, at + 1)) {
    const startsInWord = /[\p{L}\d]/u.test(text.charAt(at - 1));
    const endsInNumber = /\d$/.test(term) && /\d/.test(text.charAt(at + term.length));
    if (!startsInWord && !endsInNumber) return true;
  }
  return false;
}

/**
 * The tracks that have any of the names, or `null` if none is given. "CPU 1" finds neither "CPU 12"
 * nor "vCPU 1", but a name that is found nowhere in that way may be any part of a track's.
 */
export function findTracks(trace: Trace, find: string): Set<number> | null {
  const terms = find
    .toLowerCase()
    .split(",")
    .map((term) => term.trim())
    .filter(Boolean);
  if (terms.length === 0) return null;
  const all = trace.layout.groups.flatMap((group) => group.tracks);
  const found = terms.flatMap((term) => {
    const parts = all.filter((track) => namesOf(trace, track).some((name) => name.includes(term)));
    const words = parts.filter((track) =>
      namesOf(trace, track).some((name) => hasWords(name, term)),
    );
    return words.length > 0 ? words : parts;
  });
  return new Set(found);
}
