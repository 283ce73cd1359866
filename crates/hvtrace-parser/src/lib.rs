//! Reads any trace that hvtrace reads, event by event, for an analysis of your own.
//!
//! ```
//! use hvtrace_parser::{Item, Parser};
//!
//! let parser = Parser::open("../../samples/qnx/control-loop.kev")?;
//! let mut sent = 0;
//! for item in parser.select("COMM:SND_MESSAGE", Some("pid == 4102"))? {
//!     match item {
//!         Item::Event(event) => {
//!             assert_eq!(event.task.as_ref().map(|task| task.id), Some(1));
//!             assert_eq!(event.integer("rcvid"), Some(7));
//!             sent += 1;
//!         }
//!         Item::Loss(loss) => eprintln!("CPU {} lost events", loss.cpu),
//!         _ => {}
//!     }
//! }
//! assert_eq!((sent, parser.problems()), (40, vec![]));
//! # Ok::<(), hvtrace_parser::Error>(())
//! ```
//!
//! `include/hvtrace_parser.h` offers the same to C, as callbacks.

#![warn(missing_docs)]

mod c;
mod error;
mod event;
mod items;
mod value;

use std::path::Path;

use hvtrace_model::{Condition, EventPattern, EventSelector, FilterError};
use hvtrace_session::{Files, Session};

pub use error::{Error, ErrorKind, Problem, Severity};
pub use event::{Event, Item, Loss, Task};
pub use items::Items;
pub use value::Value;

/// What a file may not say itself.
#[derive(Clone, Debug, Default)]
pub struct OpenOptions(hvtrace_session::OpenOptions);

impl OpenOptions {
    /// Names its format, as `--input-format` does.
    #[must_use]
    pub fn format(mut self, name: &str) -> Self {
        self.0.format = Some(name.into());
        self
    }

    /// Gives its clock's rate in ticks a second, as `--hz` does.
    #[must_use]
    pub fn hz(mut self, hz: u64) -> Self {
        self.0.hz = Some(hz);
        self
    }

    /// Sets an option that only some formats know, such as Xen's `vendor`.
    #[must_use]
    pub fn with(self, name: &str, value: &str) -> Self {
        Self(self.0.with(name, value))
    }
}

/// An opened trace. It can be read any number of times.
pub struct Parser {
    session: Session,
}

impl Parser {
    /// Opens a file of any format, plain or compressed. `-` is standard input.
    pub fn open(path: impl AsRef<Path>) -> Result<Self, Error> {
        Self::open_with(path, &OpenOptions::default())
    }

    /// As [`Parser::open`], for a file that does not say its format or its clock rate.
    pub fn open_with(path: impl AsRef<Path>, options: &OpenOptions) -> Result<Self, Error> {
        let files = Files { options: options.0.clone(), ..Files::one(path.as_ref()) };
        Ok(Self { session: Session::open(&files).map_err(Error::unopened)? })
    }

    /// Ticks a second, if known.
    pub fn hz(&self) -> Option<u64> {
        self.session.trace().clock.hz
    }

    /// A fact from the trace's header, as `hvtrace info` lists them.
    pub fn property(&self, name: &str) -> Option<&str> {
        self.session
            .trace()
            .sources()
            .iter()
            .find_map(|it| it.properties.get(name))
            .map(String::as_str)
    }

    /// Every event and loss, in time order.
    pub fn items(&self) -> Items<'_> {
        Items::new(self.session.trace(), EventSelector::default())
    }

    /// Every loss, and the events that `--event` and `--where` would select with these values.
    pub fn select(&self, events: &str, condition: Option<&str>) -> Result<Items<'_>, Error> {
        Ok(Items::new(self.session.trace(), self.selector(events, condition)?))
    }

    /// What has been found wrong so far. Damage is skipped, so ask after reading.
    pub fn problems(&self) -> Vec<Problem> {
        self.session.trace().diagnostics.all().into_iter().map(Problem).collect()
    }

    fn selector(&self, events: &str, condition: Option<&str>) -> Result<EventSelector, Error> {
        self.parse_selector(events, condition).map_err(Error::bad_filter)
    }

    fn parse_selector(
        &self,
        events: &str,
        condition: Option<&str>,
    ) -> Result<EventSelector, FilterError> {
        let patterns: Vec<EventPattern> =
            events.split(',').map(str::parse).collect::<Result<_, _>>()?;
        let condition: Option<Condition> = condition.map(str::parse).transpose()?;
        EventSelector::new(self.session.trace(), &patterns, condition.as_slice())
    }
}
