//! The flags of commands that show devices.

use std::ops::RangeInclusive;
use std::path::PathBuf;

use anyhow::{Context, Result};
use hvtrace_analysis::devices::Options;
use hvtrace_formats::Input;
use hvtrace_model::Glob;

/// The largest files of chip vendors have about 100 MB.
const MOST_SVD_MIB: u64 = 256;

/// `--device`, `--address` and `--svd`.
#[derive(clap::Args, Clone, Debug)]
#[command(next_help_heading = "Devices", about = None, long_about = None)]
pub struct DeviceArgs {
    /// Only these devices, by name or glob: uart,'virtio*'
    #[arg(long, value_name = "LIST", value_delimiter = ',')]
    device: Vec<Glob>,

    /// Only accesses and DMA at these ports or addresses: 0x60,0x3f8-0x3ff
    #[arg(long, value_name = "LIST", value_delimiter = ',', value_parser = addresses)]
    address: Vec<RangeInclusive<u64>>,

    /// Name registers and their fields from a CMSIS-SVD file; may be repeated
    #[arg(long, value_name = "FILE")]
    svd: Vec<PathBuf>,
}

fn addresses(text: &str) -> Result<RangeInclusive<u64>> {
    let number = |text: &str| {
        let text = text.trim().to_ascii_lowercase().replace('_', "");
        text.strip_prefix("0x")
            .map_or_else(|| text.parse(), |hex| u64::from_str_radix(hex, 16))
            .ok()
    };
    let (first, last) = text.split_once('-').unwrap_or((text, text));
    let range = number(first).zip(number(last)).filter(|(first, last)| first <= last);
    range
        .map(|(first, last)| first..=last)
        .context("write 0x3f8, or a rising range such as 0x3f8-0x3ff")
}

impl DeviceArgs {
    /// Whether they leave anything out.
    pub fn is_filter(&self) -> bool {
        !self.device.is_empty() || !self.address.is_empty()
    }

    /// Reads the SVD files.
    pub fn options(&self) -> Result<Options> {
        let mut options = Options {
            devices: self.device.clone(),
            addresses: self.address.clone(),
            ..Options::default()
        };
        for path in &self.svd {
            let input = Input::open(path)?;
            let text = input.text(MOST_SVD_MIB)?;
            // Vendors' descriptions are often in another encoding than their files declare.
            let text = String::from_utf8_lossy(&text);
            options.registers.add_svd(&text).with_context(|| input.name().to_owned())?;
        }
        Ok(options)
    }
}
