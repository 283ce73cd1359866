//! Colour and weight on a terminal.

/// How a line stands out on a terminal that takes colour.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Style {
    Plain,
    Strong,
    Faint,
    Good,
    Warning,
    Bad,
}

impl Style {
    /// `text` in this style, or as it is without `colour`.
    pub fn paint(self, text: &str, colour: bool) -> String {
        let code = match self {
            Self::Strong if colour => "1",
            Self::Faint if colour => "2",
            Self::Good if colour => "32",
            Self::Warning if colour => "33",
            Self::Bad if colour => "1;31",
            _ => return text.into(),
        };
        format!("\x1b[{code}m{text}\x1b[0m")
    }
}
