mod adapters;
mod events;
mod example_vmm;
mod flusher;
mod peers;
mod support;
mod transfers;
