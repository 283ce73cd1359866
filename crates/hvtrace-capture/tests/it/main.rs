//! The recorder as a library. The command's tests have real processes and agents.

mod in_file;
mod in_kvm_lab;
mod recorder;
