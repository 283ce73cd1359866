//! Shell-style patterns for names.

use std::fmt;

use glob::{MatchOptions, Pattern};

/// Names are no paths: `/` and a leading `.` are ordinary, as in `CPU 0/KVM`.
const OPTIONS: MatchOptions = MatchOptions {
    case_sensitive: false,
    require_literal_separator: false,
    require_literal_leading_dot: false,
};

/// A pattern that ignores ASCII case. `*` stands for any run of characters, `?` for one, and
/// `[a-c]` or `[!a-c]` for one in or outside a set.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Glob {
    text: String,
    /// `None` if the text is no pattern, as with an unclosed `[`.
    pattern: Option<Pattern>,
}

impl Glob {
    /// Any text is a glob: one that is no valid pattern matches only itself.
    pub fn new(text: &str) -> Self {
        // To the library, `**` stands for folders, and only `!` negates a set.
        let mut pattern = text.replace("[^", "[!");
        while pattern.contains("**") {
            pattern = pattern.replace("**", "*");
        }
        Self { text: text.to_owned(), pattern: Pattern::new(&pattern).ok() }
    }

    /// Its text, if that has no wildcard.
    pub fn literal(&self) -> Option<&str> {
        (!self.text.contains(['*', '?'])).then_some(&self.text)
    }

    /// Whether `name` fits. A name such as `web[1]` also fits its own text.
    pub fn matches(&self, name: &str) -> bool {
        self.text.eq_ignore_ascii_case(name)
            || self.pattern.as_ref().is_some_and(|pattern| pattern.matches_with(name, OPTIONS))
    }
}

impl From<&str> for Glob {
    fn from(text: &str) -> Self {
        Self::new(text)
    }
}

impl fmt::Display for Glob {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.text)
    }
}

/// Whether `name` fits `pattern`. Keep a [`Glob`] instead where this would run for every event.
pub fn glob_matches(pattern: &str, name: impl AsRef<str>) -> bool {
    let name = name.as_ref();
    if has_wildcard(pattern) {
        Glob::new(pattern).matches(name)
    } else {
        pattern.eq_ignore_ascii_case(name)
    }
}

/// Whether `pattern` can stand for more than one name.
pub(super) fn has_wildcard(pattern: &str) -> bool {
    pattern.contains(['*', '?', '['])
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_are_no_paths() {
        for (pattern, name) in
            [("cpu*kvm", "CPU 0/KVM"), ("*", ".hidden"), ("**/kvm", "a/KVM"), ("web[", "WEB[")]
        {
            assert!(glob_matches(pattern, name), "{pattern}");
        }
        assert!(!glob_matches("**/kvm", "kvm"));
    }

    #[test]
    fn sets_have_ranges_and_negation() {
        assert!(glob_matches("web[a-c]", "WEBB") && glob_matches("web[1]", "web[1]"));
        assert!(!glob_matches("web[!a-c]", "webb") && !glob_matches("web[^a-c]", "webb"));
    }
}
