mod counters;
mod memory;
mod simulated;
mod windows;
