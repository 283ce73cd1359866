//! What the kernel shares with its image builder and its guests.

#![no_std]

pub mod call;
pub mod layout;
pub mod pct;
