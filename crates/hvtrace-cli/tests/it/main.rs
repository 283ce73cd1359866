//! The `hvtrace` binary, run as users run it.

mod answers;
mod arm_faults;
mod boot;
mod causes;
mod convert;
mod device_logs;
mod eventlib;
mod exports;
mod flight;
mod guests;
mod info_and_print;
mod investigation;
mod kernel;
mod kvm;
mod limits;
mod live;
mod monitor;
mod outputs;
mod over_time;
mod planted;
mod producers;
mod profile;
mod qnx;
mod real_hosts;
mod record;
mod remote;
mod slow_device;
mod stable;
mod support;
mod texts;
mod tickets;
mod usage;
#[cfg(feature = "view")]
mod view;
mod xen;
mod xentrace;
