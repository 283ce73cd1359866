//! The Arrow tables as a folder of Parquet files.

use std::fs::File;
use std::io;
use std::path::Path;

use hvtrace_engine::Watch;
use hvtrace_model::{Selector, Trace};
use parquet::arrow::ArrowWriter;
use parquet::basic::{Compression, Encoding, ZstdLevel};
use parquet::errors::ParquetError;
use parquet::file::properties::{EnabledStatistics, WriterProperties};

use crate::arrow::{IntervalKind, Table};

/// A row group is held in memory until it is whole.
const GROUP_ROWS: usize = 1 << 18;
const GROUP_BYTES: usize = 32 << 20;

/// Writes `events.parquet`, `intervals.parquet` and `samples.parquet` into `folder`.
pub fn parquet(trace: &Trace, selector: &Selector, folder: &Path) -> io::Result<()> {
    let watch = Watch::default();
    let write = |name: &str, table: Table| {
        let outcome = watch.run(trace, |trace| write(trace, selector, &table, &folder.join(name)));
        // If it was cancelled, the other thread has the error.
        outcome.unwrap_or(Ok(())).inspect_err(|_| watch.cancel())
    };
    std::thread::scope(|threads| {
        let all = Table::Intervals(IntervalKind::ALL.into());
        let intervals = threads.spawn(|| write("intervals.parquet", all));
        write("events.parquet", Table::Events)?;
        write("samples.parquet", Table::Samples)?;
        intervals.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
    })
}

fn write(trace: &Trace, selector: &Selector, table: &Table, path: &Path) -> io::Result<()> {
    // Indexes of pages would stay in memory to the end of the file.
    let mut properties = WriterProperties::builder()
        .set_compression(Compression::ZSTD(ZstdLevel::default()))
        .set_statistics_enabled(EnabledStatistics::Chunk)
        .set_offset_index_disabled(true);
    for rising in ["time", "seq"] {
        properties = properties
            .set_column_dictionary_enabled(rising.into(), false)
            .set_column_encoding(rising.into(), Encoding::DELTA_BINARY_PACKED);
    }
    let file = File::create(path)?;
    let mut writer =
        ArrowWriter::try_new(&file, table.schema(), Some(properties.build())).map_err(cause)?;
    table.read(trace, selector, &mut |batch| {
        writer.write(&batch).map_err(cause)?;
        if writer.in_progress_rows() >= GROUP_ROWS || writer.memory_size() >= GROUP_BYTES {
            writer.flush().map_err(cause)?;
        }
        Ok(())
    })?;
    writer.close().map_err(cause)?;
    // Some file systems tell of a full disk only now.
    file.sync_data()
}

/// The system's own error, where there is one.
fn cause(error: ParquetError) -> io::Error {
    match error {
        ParquetError::External(inner) => inner.downcast().map_or_else(io::Error::other, |it| *it),
        error => io::Error::other(error),
    }
}
