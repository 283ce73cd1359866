//! What the readers of text share.

mod cuts;
mod lines;
mod prefix;

pub(crate) use cuts::{Cuts, read_with_cuts};
pub use lines::{Line, Lines};
pub(crate) use prefix::{behind_prefixes, without_prefixes};

use crate::{Error, Input, Refusal};

/// The error for a text in which no line is an event. `example` shows what one looks like.
pub(crate) fn no_events(input: &Input, example: &'static str) -> Error {
    let first_problem = input.diagnostics().all().into_iter().next().map(|it| it.message);
    input.refuse(Refusal::NoEvents { example, first_problem })
}
