//! The page and its answers as one file that needs no server.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

use hvtrace_model::{Selector, Ticks, Window};
use hvtrace_session::{Session, Watch};
use serde::Serialize;

use crate::answers::Overview;
use crate::error::Result;
use crate::events::{EventRow, EventSearch};
use crate::findings::Delay;
use crate::flames::Flames;
use crate::gaps::Gaps;
use crate::index::{Heat, Index, Layout, MOST_COLUMNS, Slice};
use crate::waterfall::Waterfall;
use crate::{Viewer, page};

/// The bytes that the timeline may take as a whole, and around each finding.
const WHOLE_BYTES: usize = 3_000_000;
const FINDING_BYTES: usize = 120_000;
/// Arrows cannot be summed up, so they may take only one part in this many of those bytes.
const ARROWS_PART: usize = 4;
/// A tile with more columns than this in all its layers is made no finer.
const MOST_CELLS: u64 = 1 << 26;
/// With more layers than this, only the tracks that a finding names get more detail there.
const FEW_LAYERS: usize = 100;
/// The events kept from the start, and at each finding.
const FIRST_EVENTS: usize = 2000;
const FINDING_EVENTS: usize = 100;
const POLICY: &str =
    "default-src 'none'; script-src 'unsafe-inline'; style-src 'unsafe-inline'; img-src data:";

/// All that an exported page knows.
#[derive(Serialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
pub struct Export<'a> {
    title: &'a str,
    /// The part of the trace that it holds.
    from: Ticks,
    until: Ticks,
    layout: &'a Layout,
    overview: Overview,
    heat: Heat,
    gaps: Gaps,
    profile: Flames,
    boot: Option<Waterfall>,
    /// The first has every layer, over the whole part.
    tiles: Vec<ExportedTile>,
    /// In order of time, and without overlap.
    events: Vec<ExportedEvents>,
}

/// Some layers over one range.
#[derive(Serialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
pub struct ExportedTile {
    from: Ticks,
    until: Ticks,
    shift: u32,
    /// By layer.
    slices: BTreeMap<usize, Slice>,
}

/// All the events of one range.
#[derive(Serialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
pub struct ExportedEvents {
    from: Ticks,
    until: Ticks,
    rows: Vec<EventRow>,
}

impl Viewer {
    /// A page about the part of the trace in `window`. It has the overview, the profile, the timeline
    /// in as much detail as a few megabytes hold, and more detail and the events at each finding.
    pub fn export(&self, session: &Session, window: Window) -> Result<String> {
        self.index_trace(session)?;
        let index = self.index()?;
        let layout = &index.layout;
        let asker = self.asker(window)?;
        let (_, bookmarks) = self.opened()?;
        let trace = session.trace();
        let range = layout.range(window);
        if range.is_empty() {
            let note = "--from and --until select none of the trace's time";
            trace.diagnostics.note("empty_span", || note.into());
        }

        let overview = asker.overview();
        let search = EventSearch {
            trace,
            bookmarks,
            first: layout.first,
            selector: Selector::default(),
            text: None,
            watch: &Watch::default(),
        };
        let export = Export {
            title: &self.title,
            from: range.start,
            until: range.end,
            layout,
            heat: index.heat(&range)?,
            gaps: Gaps::find(index, bookmarks, &range)?,
            profile: self.flames(&asker),
            boot: layout.checkpoints.then(|| asker.waterfall()),
            tiles: tiles(index, &range, &overview.why.delays)?,
            events: events(&search, &range, &overview.why.delays)?,
            overview,
        };
        self.files.check()?;
        Ok(html(&serde_json::to_string(&export)?))
    }
}

fn tiles(index: &Index, range: &Range<Ticks>, findings: &[Delay]) -> Result<Vec<ExportedTile>> {
    let all_layers: Vec<_> = (0..index.layout.layers.len()).collect();
    let mut tiles = vec![ExportedTile::finest(index, &all_layers, range, WHOLE_BYTES)?];
    for delay in findings {
        let margin = (delay.end - delay.start).saturating_mul(2).saturating_add(1);
        let around = delay.start.saturating_sub(margin)..delay.end.saturating_add(margin);
        let layers = if all_layers.len() <= FEW_LAYERS {
            &all_layers
        } else {
            &layers_named_by(delay, &index.layout)
        };
        let tile = ExportedTile::finest(index, layers, &around, FINDING_BYTES)?;
        if tile.shift < tiles[0].shift {
            tiles.push(tile);
        }
    }
    Ok(tiles)
}

/// The layers of a delay's task, of its CPU and of its causes.
fn layers_named_by(delay: &Delay, layout: &Layout) -> Vec<usize> {
    let mut tracks = BTreeSet::from_iter(delay.task.track);
    let cpu = layout.tracks.iter().position(|it| it.cpu.is_some() && it.cpu == delay.cpu);
    tracks.extend(cpu);
    tracks.extend(cpu.and_then(|cpu| layout.tracks[cpu].host_vcpu));
    for cause in &delay.causes {
        tracks.extend(cause.task.iter().chain(&cause.via).filter_map(|party| party.track));
        tracks.extend(layout.tracks.iter().position(|track| track.label == cause.name));
    }
    let layers = tracks.into_iter().flat_map(|track| &layout.tracks[track].layers);
    layers.copied().take(FEW_LAYERS).collect()
}

impl ExportedTile {
    /// The finest that fits in `budget` bytes, or else one with a column or two.
    fn finest(
        index: &Index,
        layers: &[usize],
        range: &Range<Ticks>,
        budget: usize,
    ) -> Result<Self> {
        let (arrows, bands): (Vec<_>, Vec<_>) =
            layers.iter().partition(|&&layer| index.layout.layers[layer].kind.is_arrows());
        let band_budget = budget - budget / ARROWS_PART;
        let length = range.end - range.start;
        let most_columns = MOST_COLUMNS.min(MOST_CELLS / layers.len().max(1) as u64);

        let coarsest = length.max(1).ilog2();
        let slices = slices_within(index, &bands, range, coarsest, usize::MAX)?.unwrap_or_default();
        let mut tile = Self { from: range.start, until: range.end, shift: coarsest, slices };
        for shift in (0..coarsest).rev().take_while(|shift| length >> shift <= most_columns) {
            let Some(finer) = slices_within(index, &bands, range, shift, band_budget)? else {
                break;
            };
            tile.shift = shift;
            tile.slices = finer;
        }
        let arrows = slices_within(index, &arrows, range, coarsest, budget / ARROWS_PART)?;
        tile.slices.extend(arrows.unwrap_or_default());
        Ok(tile)
    }
}

/// The slices of `layers`, unless their JSON takes more than `budget` bytes.
fn slices_within(
    index: &Index,
    layers: &[usize],
    range: &Range<Ticks>,
    shift: u32,
    budget: usize,
) -> Result<Option<BTreeMap<usize, Slice>>> {
    let mut slices = BTreeMap::new();
    let mut bytes = 0;
    for &layer in layers {
        let slice = index.slice(layer, range, shift)?;
        bytes += serde_json::to_vec(&(layer, &slice))?.len();
        if bytes > budget {
            return Ok(None);
        }
        slices.insert(layer, slice);
    }
    Ok(Some(slices))
}

/// The first events of `range`, and those at each finding.
fn events(
    search: &EventSearch<'_>,
    range: &Range<Ticks>,
    findings: &[Delay],
) -> Result<Vec<ExportedEvents>> {
    let mut starts: Vec<_> = findings.iter().map(|delay| (delay.start, FINDING_EVENTS)).collect();
    starts.retain(|(start, _)| range.contains(start));
    starts.sort_unstable();
    starts.insert(0, (range.start, FIRST_EVENTS));

    let mut stretches = Vec::new();
    let mut covered_until = range.start;
    for (start, limit) in starts {
        let from = start.max(covered_until);
        if from >= range.end {
            break;
        }
        let page = search.first_of(from..range.end, limit)?;
        covered_until = match page.rows.last() {
            Some(last) if page.more => last.time.saturating_add(1),
            _ => range.end,
        };
        stretches.push(ExportedEvents { from, until: covered_until, rows: page.rows });
    }
    Ok(stretches)
}

fn html(json: &str) -> String {
    // With no `<` in it, no text from the trace can end the element.
    let json = json.replace('<', "\\u003c");
    let head = format!(
        r#"<meta http-equiv="Content-Security-Policy" content="{POLICY}" /><style>{}</style>"#,
        page::STYLE
    );
    let scripts = format!(
        r#"<script id="export" type="application/json">{json}</script><script>{}</script>"#,
        page::SCRIPT
    );
    page::HTML.replacen(r#"<link rel="stylesheet" href="viewer.css" />"#, &head, 1).replacen(
        r#"<script src="viewer.js"></script>"#,
        &scripts,
        1,
    )
}
