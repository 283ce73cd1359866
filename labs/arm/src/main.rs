//! The `arm-lab` command.

use anyhow::{Context, Result, ensure};
use arm_lab::{Image, Machine, Platform};
use clap::Parser;
use hvtrace_arm::Profile;
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::{Command, ExitCode, Stdio};
use std::time::Duration;

/// Builds the reference hypervisor for a platform file and boots it under QEMU.
///
/// The machine's RAM is the file OUT/memory, which hvtrace can read during the run and after it.
/// Exit status 125 means that the lab or the machine failed.
#[derive(Parser)]
#[command(name = "arm-lab")]
struct Options {
    /// A platform file, such as hypervisor/platforms/demo.toml
    platform: PathBuf,
    /// Where to put the image [default: target/arm-lab/PLATFORM]
    #[arg(long)]
    out: Option<PathBuf>,
    /// Build for this profile instead of the file's
    #[arg(long, value_parser = |name: &str| Profile::from_name(name).ok_or("no such profile"))]
    profile: Option<Profile>,
    /// Have each Linux guest run this script instead of its own
    #[arg(long)]
    script: Option<PathBuf>,
    /// Put this static program in each Linux guest's /bin
    #[arg(long, value_name = "FILE")]
    copy: Vec<PathBuf>,
    /// Stop the machine after this many seconds
    #[arg(long, value_name = "SECONDS", default_value_t = 300)]
    timeout: u32,
    /// Build the image and print the QEMU command, without running it
    #[arg(long, conflicts_with_all = ["interactive", "command"])]
    no_boot: bool,
    /// Connect the terminal to the console, with no time limit; Ctrl-C stops the machine
    #[arg(long, short, conflicts_with = "command")]
    interactive: bool,
    /// Start COMMAND when the console shows this text
    #[arg(long, value_name = "TEXT", default_value = "partitions on")]
    when: String,
    /// Do not show the console
    #[arg(long, short)]
    quiet: bool,
    /// Run on the host while the machine runs, with {} for the memory file; then stop the machine
    #[arg(last = true)]
    command: Vec<String>,
}

fn main() -> ExitCode {
    run(Options::parse()).unwrap_or_else(|error| {
        eprintln!("arm-lab: {error:#}");
        ExitCode::from(125)
    })
}

fn run(options: Options) -> Result<ExitCode> {
    let mut platform = Platform::load(&options.platform)?;
    platform.profile = options.profile.unwrap_or(platform.profile);
    for warning in platform.warnings() {
        eprintln!("arm-lab: warning: {warning}");
    }
    let has_linux = platform.partitions.iter().any(|vm| vm.is_linux());
    ensure!(
        has_linux || options.script.is_none() && options.copy.is_empty(),
        "--script and --copy need a Linux guest"
    );
    for vm in platform.partitions.iter_mut().filter(|vm| vm.is_linux()) {
        vm.script = options.script.clone().or(vm.script.take());
        vm.files.extend_from_slice(&options.copy);
    }
    let name = options.platform.file_stem().unwrap_or_default();
    let folder = options.out.unwrap_or_else(|| arm_lab::root().join("target/arm-lab").join(name));
    let image = Image::build(&platform, &folder)?;
    if options.no_boot {
        println!("{:?}", image.qemu());
        return Ok(ExitCode::SUCCESS);
    }
    if options.interactive {
        return Err(image.qemu().exec()).context("cannot start qemu-system-aarch64");
    }

    let limit = Duration::from_secs(options.timeout.into());
    let mut machine = Machine::start(image.qemu().stdin(Stdio::null()), limit)?;
    machine.echo = !options.quiet;
    let Some((program, arguments)) = options.command.split_first() else {
        return machine.wait().map(|()| ExitCode::SUCCESS);
    };
    machine.wait_for(&options.when)?;
    let memory = image.memory().display().to_string();
    let arguments = arguments.iter().map(|argument| argument.replace("{}", &memory));
    let status = machine.run_beside(Command::new(program).args(arguments))?;
    Ok(ExitCode::from(status.code().unwrap_or(125) as u8))
}
