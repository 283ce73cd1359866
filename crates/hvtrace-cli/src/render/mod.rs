//! Text for people: pages, tables, numbers, and trace text made harmless.

mod numbers;
mod page;
mod style;
mod table;
mod text;

pub use numbers::{Time, bar, bytes, count, counted, rate, seconds, share, wall_time};
pub use page::Page;
pub use style::Style;
pub use table::Table;
pub use text::{escape, is_harmful, shorten, width};
