//! With `--cfg loom` the pool is made of loom's atomics, which work only inside its models.

#[cfg(not(loom))]
mod compile_errors;
#[cfg(not(loom))]
mod damage;
#[cfg(not(loom))]
mod events;
#[cfg(not(loom))]
mod kernel;
#[cfg(loom)]
mod model_check;
#[cfg(all(feature = "process", not(loom)))]
mod process;
#[cfg(not(loom))]
mod rings;
#[cfg(not(loom))]
mod schema;
#[cfg_attr(loom, allow(dead_code))]
mod support;
