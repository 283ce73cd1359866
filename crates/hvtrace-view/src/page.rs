//! The page's own files, built from `web/`.

pub const HTML: &str = include_str!("../assets/index.html");
pub const SCRIPT: &str = include_str!("../assets/viewer.js");
pub const STYLE: &str = include_str!("../assets/viewer.css");
