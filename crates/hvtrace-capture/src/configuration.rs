//! A capture as users save it, in TOML.

use std::io::{self, Write};
use std::path::{Path, PathBuf};

use hvtrace_formats::output::{Content, Guard};
use serde::{Deserialize, Serialize};

use crate::flight::Flight;
use crate::{Cannot, Plan, Result};

/// A saved capture: a [`Plan`], where it runs and where its trace goes.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "kebab-case")]
pub struct Configuration {
    /// The trace file.
    pub output: Option<PathBuf>,
    /// The agent, as [`crate::remote::Address`] writes it.
    pub remote: Option<String>,
    /// The file that holds the agent's key.
    pub key: Option<PathBuf>,
    /// Record into this file in the agent's directory, and fetch it afterwards.
    pub on_target: Option<String>,
    /// The rest.
    pub record: Plan,
    /// What a flight recorder keeps, and when it saves that.
    pub flight: Option<Flight>,
}

impl Configuration {
    /// Writes a TOML file.
    pub fn save(&self, path: &Path, guard: &Guard) -> Result<()> {
        let action = format!("write {}", path.display());
        let text = toml::to_string(self).map_err(io::Error::other).cannot(&action)?;
        let mut file = guard.admit(path, Content::Other)?.whole_file()?;
        file.write_all(text.as_bytes()).cannot(&action)?;
        file.commit()?;
        Ok(())
    }

    /// The files on this machine that the capture reads, and that its outputs must spare.
    pub fn inputs(&self) -> Vec<PathBuf> {
        let mut inputs = self.record.sources.files();
        inputs.extend(self.key.clone());
        inputs
    }
}
