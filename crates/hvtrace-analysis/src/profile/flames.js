// Zoom and search for the flame graph that svg.rs draws.
"use strict";
const svg = document.documentElement;
const element = (id) => document.getElementById(id);
const [margin, letter] = ["data-margin", "data-letter"].map((name) => +svg.getAttribute(name));
const span = svg.viewBox.baseVal.width - 2 * margin;
const frames = Array.from(element("frames").children, (group) => {
  const [row, start, count] = group.getAttribute("data-at").split(" ").map(Number);
  const [title, box, label] = group.children;
  const name = title.textContent.slice(0, title.textContent.lastIndexOf(" ("));
  return { group, box, label, name, details: title.textContent, row, start, end: start + count };
});
const all = frames[0];

function zoom(focus) {
  const scale = span / (focus.end - focus.start);
  for (const frame of frames) {
    const [start, end] = [Math.max(frame.start, focus.start), Math.min(frame.end, focus.end)];
    frame.group.classList.toggle("hidden", end <= start);
    frame.group.classList.toggle("outer", frame.row < focus.row);
    if (end <= start) continue;
    const [x, width] = [margin + (start - focus.start) * scale, (end - start) * scale];
    const room = Math.floor((width - 6) / letter);
    frame.box.setAttribute("x", x);
    frame.box.setAttribute("width", width);
    frame.label.setAttribute("x", x + 3);
    frame.label.textContent =
      frame.name.length <= room ? frame.name : room < 3 ? "" : frame.name.slice(0, room - 1) + "…";
  }
  element("reset").classList.toggle("hidden", focus === all);
}

function search(text) {
  let matches = (name) => name.toLowerCase().includes(text.toLowerCase());
  try {
    const [pattern, literally] = [new RegExp(text, "i"), matches];
    matches = (name) => literally(name) || pattern.test(name);
  } catch {
    // It is no pattern, so it is only text.
  }
  // Callers come before their callees, so a match inside another is not counted again.
  let [found, covered] = [0, 0];
  for (const frame of frames.slice(1)) {
    if (
      frame.group.classList.toggle("found", text !== "" && matches(frame.name)) &&
      frame.start >= covered
    ) {
      [found, covered] = [found + frame.end - frame.start, frame.end];
    }
  }
  element("matched").textContent = text ? `Matched: ${((100 * found) / all.end).toFixed(1)}%` : "";
}

const ask = () => search(prompt("Highlight functions that match:") ?? "");
for (const frame of frames) {
  frame.group.addEventListener("click", () => zoom(frame));
  frame.group.addEventListener("mouseover", () => (element("details").textContent = frame.details));
}
element("reset").addEventListener("click", () => zoom(all));
element("search").addEventListener("click", ask);
element("search").classList.remove("hidden");
addEventListener("keydown", (event) => {
  if (event.key === "/") {
    event.preventDefault();
    ask();
  } else if (event.key === "Escape") {
    zoom(all);
    search("");
  }
});
search(new URLSearchParams(location.search).get("s") ?? "");
