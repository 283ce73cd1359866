//! `hvtrace view`.

use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::sync::Arc;
use std::{env, thread};

use anyhow::{Result, anyhow};
use hvtrace_model::{Filter, Moment};
use hvtrace_view::{Options, Server, Viewer};

use super::profile::symbol_files;
use crate::destination::{Destination, Force, Kind};
use crate::progress::Progress;
use crate::{Status, args, output};

/// Explore a trace in a browser: overview, timeline, events and flame graph
#[derive(clap::Args)]
#[command(after_help = "Examples:
  hvtrace view trace.hvt
  hvtrace view trace.hvt --port 8000 --no-open     # for a tunnel: ssh -L 8000:127.0.0.1:8000
  hvtrace view trace.hvt --export report.html --from 1.2s --until 1.3s")]
pub struct Args {
    /// The port to listen on, on loopback [default: any free one]
    #[arg(long, conflicts_with = "export")]
    port: Option<u16>,

    /// Only print the address; start no browser
    #[arg(long)]
    no_open: bool,

    /// Symbols for the flame graph, as for `profile`
    #[arg(short, long, value_name = "[VM=]FILE[@OFFSET]")]
    symbols: Vec<String>,

    /// Write one file that needs no server, and end
    #[arg(long, value_name = "OUT")]
    export: Option<PathBuf>,

    #[command(flatten)]
    force: Force,

    /// Export from here: an offset (1.5s, or -20ms from the end), a tick, or a time
    #[arg(long, value_name = "TIME", allow_hyphen_values = true, requires = "export")]
    from: Option<Moment>,

    /// Export until just before this time
    #[arg(long, value_name = "TIME", allow_hyphen_values = true, requires = "export")]
    until: Option<Moment>,

    #[command(flatten)]
    input: args::Input,
}

pub fn run(args: Args) -> Result<Status> {
    let (symbols, symbol_paths) = symbol_files::load(&args.symbols)?;
    let name = |path: &PathBuf| path.file_name().unwrap_or_default().display().to_string();
    let title = args.input.paths.iter().map(name).collect::<Vec<_>>().join(" + ");
    let files = args.input.paths.clone();
    let options = Options { title, files, cache: args.input.cache("view"), symbols };
    let viewer = Viewer::new(options);
    match &args.export {
        Some(path) => export(&args, &viewer, path, symbol_paths),
        None => serve(&args, viewer),
    }
}

fn export(args: &Args, viewer: &Viewer, path: &Path, mut inputs: Vec<PathBuf>) -> Result<Status> {
    inputs.extend(args.input.all_paths().cloned());
    let mut destination = Destination::open(path, &args.force.guard(inputs), Kind::Text)?;
    let session = args.input.open()?;
    let filter = Filter { from: args.from, until: args.until, ..Filter::default() };
    let window = session.select(&filter)?.window;
    let progress = Progress::start("Reading");
    let page = viewer.export(&session, window)?;
    drop(progress);
    destination.write_all(page.as_bytes())?;
    let status = args.input.finish(session.trace())?;
    destination.commit()?;
    Ok(status)
}

fn serve(args: &Args, viewer: Viewer) -> Result<Status> {
    // No browser is started for a file that cannot be read; one that has an index could be.
    let opened = (!viewer.is_indexed()).then(|| args.input.open()).transpose()?;
    let server = Server::bind(args.port.unwrap_or(0))
        .map_err(|error| anyhow!("{error}; choose another with --port"))?;
    let address = server.address();
    let viewer = Arc::new(viewer);
    let served = Arc::clone(&viewer);
    let serving = thread::Builder::new().spawn(move || server.serve(&served))?;
    output::print(format!("{address}\n"))?;
    let is_opened = !args.no_open && open_browser(&address);
    let advice = if is_opened { "the page opens in a browser" } else { "open that in a browser" };
    output::note(format_args!("{advice}; Ctrl-C ends the viewer"));

    let session = opened.map_or_else(|| args.input.open(), Ok)?;
    viewer.read(&session)?;
    args.input.finish(session.trace())?;
    let Err(cause) = serving.join();
    std::panic::resume_unwind(cause)
}

fn open_browser(address: &str) -> bool {
    let is_set = |name| env::var_os(name).is_some_and(|value| !value.is_empty());
    let program = match env::var_os("BROWSER").filter(|name| !name.is_empty()) {
        Some(program) => program,
        None if cfg!(target_os = "macos") => "open".into(),
        None if is_set("DISPLAY") || is_set("WAYLAND_DISPLAY") => "xdg-open".into(),
        None => return false,
    };
    let mut command = Command::new(program);
    command.arg(address).stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::null());
    // In a group of its own, so that Ctrl-C leaves the browser alone.
    std::os::unix::process::CommandExt::process_group(&mut command, 0);
    command.spawn().map(|mut child| thread::spawn(move || child.wait())).is_ok()
}
