//! What to type after a library's error. The libraries know no flag and no command.

use hvtrace_capture::arm::ArmError;
use hvtrace_capture::guest::GuestError;
use hvtrace_capture::pool::PoolError;
use hvtrace_capture::remote::RemoteError;
use hvtrace_capture::xen::XenError;
use hvtrace_capture::{Error as CaptureError, FilterError};
use hvtrace_formats::output::Error as OutputError;
use hvtrace_monitor::Error as MonitorError;

/// An error with its causes, and what to do about it.
pub fn explain(error: &anyhow::Error) -> String {
    let advice = error.chain().find_map(|cause| {
        let of_capture = cause.downcast_ref().and_then(for_capture);
        let of_monitor = cause.downcast_ref().and_then(for_monitor);
        of_capture.or(of_monitor).or_else(|| cause.downcast_ref().and_then(for_output))
    });
    join(format!("{error:#}"), advice)
}

/// The same for an agent, whose client gets only the words.
pub fn explain_capture(error: &CaptureError) -> String {
    join(error.to_string(), for_capture(error))
}

fn join(message: String, advice: Option<String>) -> String {
    match advice {
        Some(advice) => format!("{message}; {advice}"),
        None => message,
    }
}

fn for_output(error: &OutputError) -> Option<String> {
    let advice = match error {
        OutputError::FolderToStdout => "name one with -o",
        _ if error.yields_to_force() => "name another output, or give --force to replace it",
        _ => return None,
    };
    Some(advice.into())
}

fn for_capture(error: &CaptureError) -> Option<String> {
    match error {
        CaptureError::Output(error) | CaptureError::Xen(XenError::Output(error)) => {
            for_output(error)
        }
        CaptureError::CannotSwitch { cause, .. } => for_capture(cause),
        CaptureError::Filter(error) => for_filter(error).map(Into::into),
        CaptureError::Pool(error) => for_pool(error).map(Into::into),
        CaptureError::Arm(error) => for_arm(error).map(Into::into),
        CaptureError::Guest(GuestError::NoHost) => {
            Some("add --kvm, or record the guest alone with --remote ADDRESS --linux".into())
        }
        CaptureError::Remote(error) => for_remote(error),
        _ => None,
    }
}

fn for_monitor(error: &MonitorError) -> Option<String> {
    match error {
        MonitorError::Output(error) => for_output(error),
        MonitorError::Listen { .. } => Some("choose another address with --listen".into()),
        _ => None,
    }
}

fn for_filter(error: &FilterError) -> Option<&'static str> {
    match error {
        FilterError::NoSuchGroup(_) | FilterError::NoSuchEvent(_) => {
            Some("`hvtrace list --verbose` shows those there are")
        }
        FilterError::NeedsKernel => Some("use --groups instead of --tasks and --logging"),
        FilterError::NoTaskLeft => Some("to log nothing, use --logging off"),
        FilterError::NoSuchTask(_) | FilterError::TooManyTasks => None,
    }
}

fn for_pool(error: &PoolError) -> Option<&'static str> {
    match error {
        PoolError::NoProvider { .. } | PoolError::NoSuchProvider { .. } => {
            Some("`hvtrace list` shows those there are, and `hvtrace record --wait` waits for one")
        }
        PoolError::Cut { .. } => Some("`hvtrace convert` reads what is there"),
        _ => None,
    }
}

fn for_arm(error: &ArmError) -> Option<&'static str> {
    match error {
        ArmError::NoHypervisor => Some("outside a guest, name the machine's memory with --pool"),
        ArmError::OutsideFile { .. } => Some("`hvtrace convert` reads a cut dump"),
        ArmError::OnlyGroups | ArmError::OnlyGroupsFromHere => Some("use --groups"),
        _ => None,
    }
}

fn for_remote(error: &RemoteError) -> Option<String> {
    let advice = match error {
        RemoteError::ListeningNeedsKey { .. }
        | RemoteError::ConnectingNeedsKey { .. }
        | RemoteError::UntrustedListener { .. }
        | RemoteError::UnknownListener { .. } => {
            "make a key with `hvtrace agent --new-key FILE` and give both sides `--key FILE`, or \
             use `--remote ssh://HOST`"
        }
        RemoteError::VsockNeedsRoot { .. } => "make one with `hvtrace agent --new-key FILE`",
        RemoteError::NoGuests => "give --guest to a `record` that runs on the host itself",
        RemoteError::NotAKey(_) => "make one with `hvtrace agent --new-key FILE`",
        RemoteError::StdioIsTerminal => "for a terminal line, use --serial PATH",
        RemoteError::NoDirectory => "start it with --dir",
        RemoteError::PoolNotServed(pool) => {
            return Some(format!("it was not started with `--pool {pool}`"));
        }
        _ => return None,
    };
    Some(advice.into())
}
