//! A folder of saved windows and their reports, within a cap.

use std::collections::BTreeMap;
use std::fs::{self, DirBuilder, File};
use std::io::{self, ErrorKind, Read};
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use crate::error::Error;

/// Only files that are named so, with any digits, count as ours and are ever deleted.
const STEM: &str = "hvtrace-00000000T000000.000Z";
const TRACE: &str = "hvt";
const REPORT: &str = "txt";
/// A file has this ending until it is complete.
const DRAFT: &str = "partial";

/// Where evidence is kept.
pub struct EvidenceFolder {
    path: PathBuf,
    cap_bytes: u64,
}

/// The files of one window.
#[derive(Default)]
struct Case {
    files: Vec<PathBuf>,
    bytes: u64,
}

impl EvidenceFolder {
    /// Creates the folder if need be. The cap includes what earlier runs saved there.
    pub fn open(path: impl Into<PathBuf>, cap_bytes: u64) -> Result<Self, Error> {
        let folder = Self { path: path.into(), cap_bytes };
        match folder.create() {
            // There may be room by the time that it is needed.
            Err(cause) if cause.kind() == ErrorKind::StorageFull => Ok(folder),
            Err(cause) => Err(folder.failure(cause)),
            Ok(()) => Ok(folder),
        }
    }

    /// Saves a report, and returns its path. [`Self::add_trace`] puts the window beside it.
    pub(crate) fn add_report(&self, text: &str, time: SystemTime) -> Result<PathBuf, Error> {
        let stamp = humantime::format_rfc3339_millis(time).to_string().replace(['-', ':'], "");
        let path = self.path.join(format!("hvtrace-{stamp}.{REPORT}"));
        self.add(&path, text.as_bytes(), text.len() as u64).map_err(|cause| self.failure(cause))?;
        Ok(path)
    }

    pub(crate) fn add_trace(&self, report: &Path, trace: File) -> Result<(), Error> {
        let bytes = trace.metadata().map_err(Error::Memory)?.len();
        self.add(&report.with_extension(TRACE), trace, bytes).map_err(|cause| self.failure(cause))
    }

    /// The path is the folder's, so that a fault that lasts always gives the same warning.
    fn failure(&self, cause: io::Error) -> Error {
        Error::Write { path: self.path.clone(), cause }
    }

    /// Traces show what every process on the host does, so only their owner may read them.
    fn create(&self) -> io::Result<()> {
        DirBuilder::new().recursive(true).mode(0o700).create(&self.path)?;
        Ok(rustix::fs::access(&self.path, rustix::fs::Access::WRITE_OK)?)
    }

    fn add(&self, path: &Path, mut contents: impl Read, bytes: u64) -> io::Result<()> {
        self.create()?;
        self.make_room(path, bytes)?;
        let draft = path.with_extension(DRAFT);
        let mut file = File::options().write(true).create_new(true).mode(0o600).open(&draft)?;
        let written = io::copy(&mut contents, &mut file).and_then(|_| fs::rename(&draft, path));
        if written.is_err() {
            let _ = fs::remove_file(&draft);
        }
        written
    }

    /// Deletes the oldest cases until `bytes` more fit, or deletes nothing if they never would.
    fn make_room(&self, path: &Path, bytes: u64) -> io::Result<()> {
        let mut older = self.cases()?;
        let own = stem_of(path).and_then(|stem| older.remove(stem)).unwrap_or_default();
        let Some(room) = self.cap_bytes.checked_sub(own.bytes + bytes) else {
            return Err(io::Error::other("a file is larger than the cap on evidence"));
        };
        let mut used: u64 = older.values().map(|case| case.bytes).sum();
        let mut doomed = Vec::new();
        let mut freed = 0;
        while used > room
            && let Some((_, oldest)) = older.pop_first()
        {
            used -= oldest.bytes;
            freed += oldest.bytes;
            doomed.extend(oldest.files);
        }

        // The disk may also hold the VMs' images, so evidence never takes the last of it.
        let disk = rustix::fs::statvfs(&self.path)?;
        let available = disk.f_bavail.saturating_mul(disk.f_frsize).saturating_add(freed);
        if bytes > available / 2 {
            return Err(io::Error::new(ErrorKind::StorageFull, "the disk is nearly full"));
        }
        doomed.iter().try_for_each(fs::remove_file)
    }

    /// By name, and so from the oldest.
    fn cases(&self) -> io::Result<BTreeMap<String, Case>> {
        let mut cases = BTreeMap::<String, Case>::new();
        for entry in fs::read_dir(&self.path)?.flatten() {
            let path = entry.path();
            if let Some(stem) = stem_of(&path)
                && let Ok(metadata) = entry.metadata()
                && metadata.is_file()
            {
                let case = cases.entry(stem.to_owned()).or_default();
                case.bytes += metadata.len();
                case.files.push(path);
            }
        }
        Ok(cases)
    }
}

/// `None` unless the file is named as ours are.
fn stem_of(path: &Path) -> Option<&str> {
    let (stem, ending) = path.file_name()?.to_str()?.rsplit_once('.')?;
    let shape = stem.replace(|c: char| c.is_ascii_digit(), "0");
    (shape == STEM && [TRACE, REPORT, DRAFT].contains(&ending)).then_some(stem)
}

#[cfg(test)]
mod tests {
    use std::io::{Seek, Write};
    use std::time::{Duration, UNIX_EPOCH};

    use super::*;

    /// Saves a report of 10 bytes and a trace, as a monitor that has just started.
    fn save(folder: &Path, second: u64, trace_bytes: usize) -> Result<(), Error> {
        let evidence = EvidenceFolder::open(folder, 250)?;
        let report = evidence.add_report("ten bytes.", UNIX_EPOCH + Duration::from_secs(second))?;
        let mut trace = tempfile::tempfile().unwrap();
        trace.write_all(&vec![0; trace_bytes]).unwrap();
        trace.rewind().unwrap();
        evidence.add_trace(&report, trace)
    }

    fn names(folder: &Path) -> Vec<String> {
        let entries = fs::read_dir(folder).unwrap().flatten();
        let mut names: Vec<_> = entries.map(|it| it.file_name().display().to_string()).collect();
        names.sort();
        names.iter().map(|name| name.replace("hvtrace-19700101T00000", "")).collect()
    }

    #[test]
    fn the_oldest_cases_go_and_other_files_stay() {
        let folder = tempfile::tempdir().unwrap();
        fs::write(folder.path().join("hvtrace-kept.hvt"), [0; 1000]).unwrap();
        fs::write(folder.path().join("hvtrace-19700101T000000.000Z.partial"), [0; 100]).unwrap();
        for second in 1..=3 {
            save(folder.path(), second, 100).unwrap();
        }
        let expected = ["2.000Z.hvt", "2.000Z.txt", "3.000Z.hvt", "3.000Z.txt", "hvtrace-kept.hvt"];
        assert_eq!(names(folder.path()), expected);
    }

    #[test]
    fn a_window_above_the_cap_leaves_its_report_and_costs_no_older_case() {
        let folder = tempfile::tempdir().unwrap();
        save(folder.path(), 1, 100).unwrap();
        let error = save(folder.path(), 2, 241).unwrap_err().to_string();
        assert!(error.contains("larger than the cap"), "{error}");
        assert_eq!(names(folder.path()), ["1.000Z.hvt", "1.000Z.txt", "2.000Z.txt"]);
    }
}
