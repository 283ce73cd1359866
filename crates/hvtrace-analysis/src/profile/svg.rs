//! A flame graph: one file that shows as a picture anywhere, and zooms and searches in a browser.

use std::fmt::{self, Display, Write};

use super::tree::is_unprintable;
use super::{Basis, FrameKind, Function, Tree};

const WIDTH: f64 = 1200.0;
const MARGIN: f64 = 10.0;
const ROW: usize = 17;
const HEADER: usize = 44;
const FOOTER: usize = 28;
/// The advance of a 12-pixel monospaced letter.
const LETTER: f64 = 7.25;
/// Narrower frames are left out; their samples still widen their callers.
const NARROWEST: f64 = 0.05;

impl Tree<'_> {
    /// Draws the flame graph.
    pub fn svg(&self, title: &str) -> String {
        let mut out = String::new();
        self.draw(title, &mut out).expect("a string takes any text");
        out
    }

    fn draw(&self, title: &str, out: &mut String) -> fmt::Result {
        let total = self.profile.total;
        let scale = (WIDTH - 2.0 * MARGIN) / total.max(1) as f64;
        let shown = || self.nodes.iter().filter(|node| node.total as f64 * scale >= NARROWEST);
        let rows = shown().map(|node| node.depth + 2).max().unwrap_or(1);
        let height = HEADER + rows * ROW + FOOTER;
        let unit = if self.profile.basis == Basis::Exits { "exits" } else { "samples" };
        let (title, middle, right, last) = (Xml(title), WIDTH / 2.0, WIDTH - MARGIN, height - 9);
        writeln!(
            out,
            r##"<?xml version="1.0" encoding="UTF-8"?>
<svg xmlns="http://www.w3.org/2000/svg" width="{WIDTH}" height="{height}" viewBox="0 0 {WIDTH} {height}" font-family="DejaVu Sans Mono,Menlo,Consolas,monospace" font-size="12" data-margin="{MARGIN}" data-letter="{LETTER}">
<title>{title}</title>
<style>#frames g,.button{{cursor:pointer}} #frames g:hover rect{{stroke:#000}} #frames text{{pointer-events:none}} .outer{{opacity:.55}} .found rect{{fill:#d76be0}} .hidden{{display:none}} .button{{fill:#1a55b0}}</style>
<rect width="100%" height="100%" fill="#fbfaf7"/>
<text x="{middle}" y="24" text-anchor="middle" font-size="16">{title}</text>
<text id="reset" class="button hidden" x="{MARGIN}" y="24">Reset zoom</text>
<text id="search" class="button hidden" x="{right}" y="24" text-anchor="end">Search (/)</text>
<text id="details" x="{MARGIN}" y="{last}">{total} {unit}</text>
<text id="matched" x="{right}" y="{last}" text-anchor="end"></text>
<g id="frames">"##
        )?;
        let mut frame = |name: &str, fill: &str, row: usize, start: u64, count: u64| {
            let (x, width) = (MARGIN + start as f64 * scale, count as f64 * scale);
            let y = HEADER + (rows - 1 - row) * ROW;
            let percent = 100.0 * count as f64 / total.max(1) as f64;
            writeln!(
                out,
                r#"<g data-at="{row} {start} {count}"><title>{} ({count} {unit}, {percent:.2}%)</title><rect x="{x:.2}" y="{y}" width="{width:.2}" height="16" rx="2" fill="{fill}"/><text x="{:.1}" y="{}">{}</text></g>"#,
                Xml(name),
                x + 3.0,
                y + 12,
                Xml(&fitted(name, width)),
            )
        };
        frame("all", "#d8d4cc", 0, 0, total)?;
        // Where the next frame of each depth starts.
        let mut starts = vec![0];
        for node in &self.nodes {
            starts.truncate(node.depth + 1);
            let start = starts[node.depth];
            starts[node.depth] += node.total;
            starts.push(start);
            if node.total as f64 * scale >= NARROWEST {
                let function = self.function(node);
                frame(&function.name, &colour(function), node.depth + 1, start, node.total)?;
            }
        }
        writeln!(out, "</g>\n<script><![CDATA[\n{}]]></script>\n</svg>", include_str!("flames.js"))
    }
}

fn fitted(name: &str, width: f64) -> String {
    match ((width - 6.0) / LETTER) as usize {
        room if name.chars().count() <= room => name.into(),
        0..3 => String::new(),
        room => name.chars().take(room - 1).chain(['…']).collect(),
    }
}

/// A function keeps its colour from graph to graph.
fn colour(function: &Function) -> String {
    let hash = function
        .name
        .bytes()
        .fold(0u32, |hash, byte| (hash ^ u32::from(byte)).wrapping_mul(0x0100_0193));
    match function.kind {
        FrameKind::Function => {
            format!("#f5{:02x}{:02x}", 125 + (hash >> 8) % 95, 70 + (hash >> 20) % 40)
        }
        FrameKind::Address => "#e3cfb4".into(),
        FrameKind::Vm => "#8fb8e8".into(),
        FrameKind::Context => "#9fd6b4".into(),
        FrameKind::Idle => "#e6e6e6".into(),
        FrameKind::Unknown => "#b5b5b5".into(),
    }
}

/// Text that stays text.
struct Xml<'a>(&'a str);

impl Display for Xml<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.chars().try_for_each(|c| match c {
            '&' => f.write_str("&amp;"),
            '<' => f.write_str("&lt;"),
            '>' => f.write_str("&gt;"),
            c => f.write_char(if is_unprintable(c) { '\u{fffd}' } else { c }),
        })
    }
}
