//! Fields as text of a bounded size.

use std::cell::Cell;
use std::error::Error;
use std::fmt::{self, Debug, Write};

use tracing_core::field::{Field, Visit};

use crate::events::TEXT_BYTES;

/// Ends a text that is not whole.
pub const CUT: &str = "…";

/// Text that refuses to grow past [`TEXT_BYTES`], which also stops whatever is formatting into it.
#[derive(Default)]
pub struct Bounded {
    pub text: String,
    pub is_cut: bool,
}

impl Bounded {
    fn clear(&mut self) {
        self.text.clear();
        self.is_cut = false;
    }

    fn cut(&mut self) {
        if !std::mem::replace(&mut self.is_cut, true) {
            self.text.truncate(self.text.floor_char_boundary(TEXT_BYTES - CUT.len()));
            self.text.push_str(CUT);
        }
    }

    fn put(&mut self, text: fmt::Arguments<'_>) {
        // A `Debug` that fails by itself has left something out too.
        if self.write_fmt(text).is_err() {
            self.cut();
        }
    }
}

impl Write for Bounded {
    fn write_str(&mut self, text: &str) -> fmt::Result {
        // Readers end a text at a NUL.
        if text.as_bytes().contains(&0) {
            return text.chars().try_for_each(|it| match it {
                '\0' => self.write_str("\\0"),
                _ => self.write_char(it),
            });
        }
        if !self.is_cut {
            let kept = text.floor_char_boundary(TEXT_BYTES - self.text.len());
            self.text.push_str(&text[..kept]);
            if kept < text.len() {
                self.cut();
            }
        }
        if self.is_cut { Err(fmt::Error) } else { Ok(()) }
    }
}

/// The fields of one span or event.
#[derive(Default)]
pub struct Texts {
    is_event: bool,
    /// An event's message.
    pub message: Bounded,
    /// The real target of an event that came from the `log` crate.
    pub target: Bounded,
    /// The others, as `name=value` with spaces between.
    pub fields: Bounded,
}

thread_local! {
    /// Taken while in use, since formatting a value may log too.
    static SPARE: Cell<Option<Box<Texts>>> = const { Cell::new(None) };
}

impl Texts {
    /// Lends empty texts to `work`. Only a thread's first calls allocate.
    pub fn with<T>(is_event: bool, work: impl FnOnce(&mut Self) -> T) -> T {
        let mut texts = SPARE.try_with(Cell::take).ok().flatten().unwrap_or_default();
        texts.is_event = is_event;
        let result = work(&mut texts);
        for text in [&mut texts.message, &mut texts.target, &mut texts.fields] {
            text.clear();
        }
        // It fails only while the thread exits.
        let _ = SPARE.try_with(|spare| spare.set(Some(texts)));
        result
    }

    fn add(&mut self, field: &Field, value: fmt::Arguments<'_>) {
        match field.name() {
            "message" if self.is_event => self.message.put(value),
            "log.module_path" | "log.file" | "log.line" if self.is_event => {}
            name => {
                let space = if self.fields.text.is_empty() { "" } else { " " };
                let name = [space, name.strip_prefix("r#").unwrap_or(name), "="];
                if name.iter().try_for_each(|part| self.fields.write_str(part)).is_ok() {
                    self.fields.put(value);
                }
            }
        }
    }
}

impl Visit for Texts {
    fn record_debug(&mut self, field: &Field, value: &dyn Debug) {
        self.add(field, format_args!("{value:?}"));
    }

    fn record_str(&mut self, field: &Field, value: &str) {
        match field.name() {
            "message" if self.is_event => self.message.put(format_args!("{value}")),
            "log.target" if self.is_event => self.target.put(format_args!("{value}")),
            _ => self.record_debug(field, &value),
        }
    }

    fn record_error(&mut self, field: &Field, error: &(dyn Error + 'static)) {
        let with_causes = fmt::from_fn(|f| {
            write!(f, "{error}")?;
            let mut causes = std::iter::successors(error.source(), |&cause| cause.source());
            causes.try_for_each(|cause| write!(f, ": {cause}"))
        });
        self.add(field, format_args!("{with_causes}"));
    }
}
