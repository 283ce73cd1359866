//! The recorder as a library. The command's tests have real processes and agents.

mod in_file;
mod recorder;
