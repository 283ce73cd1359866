mod adapters;
mod events;
mod example_vmm;
mod flusher;
#[cfg(target_arch = "x86_64")]
mod in_kvm;
mod peers;
mod sigbus;
mod support;
mod transfers;
