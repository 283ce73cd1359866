//! The page and its answers as one file that needs no server.

use std::ops::Range;
use std::sync::Arc;

use hvtrace_model::{Selector, Ticks, Trace, Window};
use serde::Serialize;
use serde_json::{Value, json};

use crate::Viewer;
use crate::error::Result;
use crate::events::EventSearch;
use crate::index::{Index, MOST_COLUMNS, Slice};
use crate::routes::{PAGE, SCRIPT, STYLE};
use crate::viewer::OVERVIEW;

/// The numbers that the timeline may take as a whole, and around each finding. Each is about five
/// bytes.
const WHOLE_BUDGET: usize = 1_000_000;
const FINDING_BUDGET: usize = 40_000;
const LEAST_COLUMNS: u64 = 256;
/// A tile with more columns than this in all its layers is made no finer.
const MOST_CELLS: u64 = 1 << 26;
/// The events kept from the start, and around each finding.
const FIRST_EVENTS: usize = 2000;
const FINDING_EVENTS: usize = 100;
const POLICY: &str =
    "default-src 'none'; script-src 'unsafe-inline'; style-src 'unsafe-inline'; img-src data:";

/// Every layer over one range.
#[derive(Serialize)]
struct Tile {
    from: Ticks,
    until: Ticks,
    shift: u32,
    slices: Vec<Slice>,
}

impl Tile {
    /// The finest that fits in `budget` numbers, or else a coarse one.
    fn finest(index: &Index, range: Range<Ticks>, budget: usize) -> Result<Self> {
        let at = |shift| -> Result<Self> {
            let layers = 0..index.layout.layers.len();
            let slices = layers.map(|layer| index.slice(layer, &range, shift));
            Ok(Self {
                from: range.start,
                until: range.end,
                shift,
                slices: slices.collect::<Result<_>>()?,
            })
        };
        let length = range.end - range.start;
        let mut tile = at((length / LEAST_COLUMNS).max(1).ilog2())?;
        let size = |tile: &Self| {
            tile.slices.iter().map(|it| it.spans.len() + it.bins.len()).sum::<usize>()
        };
        let most = MOST_COLUMNS.min(MOST_CELLS / index.layout.layers.len().max(1) as u64);
        while tile.shift > 0 && length >> (tile.shift - 1) <= most && size(&tile) < budget {
            match at(tile.shift - 1)? {
                finer if size(&finer) <= budget => tile = finer,
                _ => break,
            }
        }
        Ok(tile)
    }
}

impl Viewer {
    /// A page about the part of `trace` in `window`. It has the overview, the profile, the timeline
    /// in as much detail as a few megabytes hold, and more detail and the events at each finding.
    pub fn export(&self, trace: Trace, window: Window) -> Result<String> {
        self.index_trace(trace)?;
        let (index, asker) = (self.index()?, self.asker(window)?);
        let first = index.first();
        let range =
            window.clip(first..first.saturating_add(index.layout.duration).saturating_add(1));
        let range = range.start.saturating_sub(first)..range.end.saturating_sub(first);
        if range.is_empty() {
            asker
                .trace
                .diagnostics
                .note("empty_span", || "--from and --until select none of the trace's time".into());
        }

        let mut data = json!({
            "title": self.title, "from": range.start, "until": range.end,
            "layout": index.layout, "profile": self.profile(&asker),
            "boot": index.layout.checkpoints.then(|| asker.boot()),
        });
        OVERVIEW.iter().for_each(|(name, analysis)| data[name] = analysis(&asker));

        let search = EventSearch {
            trace: asker.trace,
            bookmarks: &self.trace()?.1,
            first,
            selector: Selector::default(),
            text: None,
            wanted: Arc::new(|| true),
        };
        let mut tiles = vec![Tile::finest(index, range.clone(), WHOLE_BUDGET)?];
        let mut events = vec![search.first_of(range.clone(), FIRST_EVENTS)];
        for delay in data["why"]["delays"].as_array().into_iter().flatten() {
            let [start, end] = ["start", "end"].map(|key| delay[key].as_u64().unwrap_or(0));
            let margin = 2 * (end - start).min(Ticks::MAX / 2) + 1;
            let around = start.saturating_sub(margin)..end.saturating_add(margin);
            let tile = Tile::finest(index, around, FINDING_BUDGET)?;
            tiles.extend((tile.shift < tiles[0].shift).then_some(tile));
            events.push(search.first_of(start..range.end.max(start), FINDING_EVENTS));
        }
        (data["tiles"], data["events"]) = (json!(tiles), json!(events));
        Ok(page(&data))
    }
}

fn page(data: &Value) -> String {
    // With no `<` in it, no text from the trace can end the element.
    let data = data.to_string().replace('<', "\\u003c");
    let policy = format!(r#"<meta http-equiv="Content-Security-Policy" content="{POLICY}" />"#);
    let scripts = format!(
        r#"<script id="export" type="application/json">{data}</script><script>{SCRIPT}</script>"#
    );
    PAGE.replacen(
        r#"<link rel="stylesheet" href="viewer.css" />"#,
        &format!("{policy}<style>{STYLE}</style>"),
        1,
    )
    .replacen(r#"<script src="viewer.js"></script>"#, &scripts, 1)
}
