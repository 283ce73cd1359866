//! From a platform file to a running reference hypervisor.
//!
//! ```no_run
//! use arm_lab::{Image, Platform};
//! use std::{path::Path, time::Duration};
//!
//! let platform = Platform::load(Path::new("hypervisor/platforms/demo.toml"))?;
//! let image = Image::build(&platform, Path::new("target/arm-lab/demo"))?;
//! let mut machine = image.boot(Duration::from_secs(60))?;
//! machine.wait_for("[linux] ready")?;
//! println!("the pools are in {}", image.memory().display());
//! # anyhow::Ok(())
//! ```

mod check;
mod compile;
mod cost;
mod device_tree;
mod image;
mod machine;
mod monitors;
mod platform;
mod profile_cost;
mod values;

pub use compile::{Build, compile};
pub use cost::NullCost;
pub use image::Image;
pub use machine::Machine;
pub use platform::{Partition, Platform};
pub use profile_cost::ProfileCost;

/// The top of the source tree.
pub fn root() -> &'static std::path::Path {
    std::path::Path::new(env!("CARGO_MANIFEST_DIR")).ancestors().nth(2).expect("in labs/arm")
}
