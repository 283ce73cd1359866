//! What a user sees of `crates/hvtrace-tracing/examples/worker.rs`.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpStream;
use std::process::Stdio;

use anyhow::{Context, Result, ensure};
use serde_json::Value;
use xtask::{Kind, Run, Step, command, debug_builds, scratch};

pub const STEP: Step = Step {
    name: "tracing",
    about: "a program's tracing spans, recorded, in print, in Perfetto and in the viewer",
    kind: Kind::Host,
    needs: &["exports"],
    run,
};

/// The first word of its track, and the name, of each span that is as long as the worker's sleeps.
const SPANS: &str = "
    select substr(track.name, 1, instr(track.name, ' ')) || slice.name
    from slice join track on track.id = track_id
    where category = 'span' and dur >= 1e6 order by ts";

fn run() -> Result<()> {
    let (debug, work) = (debug_builds()?, scratch("tracing")?);
    let hvtrace = |words: &str| {
        let mut hvtrace = command(debug.join("hvtrace"));
        hvtrace.current_dir(&work).env("XDG_CACHE_HOME", &work).args(words.split(' '));
        hvtrace
    };
    let worker = debug.join("examples/worker");
    hvtrace("record -o all.hvt --").arg(&worker).run()?;
    hvtrace("record -o info.hvt --groups tracing --").arg(&worker).run()?;

    let printed = hvtrace("print --strict all.hvt").text()?;
    print!("{printed}");
    let expected = [
        ["info_span", "sector=8"],
        ["debug_span", "parse"],
        ["span_exit", "parse"],
        ["span_exit", "request"],
        ["info_span", "request"],
        ["warn_event", "the disk is slow"],
        ["span_exit", "request"],
    ];
    let lines: Vec<_> = printed.lines().filter(|line| line.contains("span=")).collect();
    let fits = |(line, words): (&&str, [&str; 2])| words.iter().all(|word| line.contains(word));
    ensure!(lines.len() == 7 && lines.iter().zip(expected).all(fits), "print shows other events");
    let masked = hvtrace("print --strict info.hvt").text()?;
    ensure!(masked.contains("request") && !masked.contains("parse"), "--groups gave:\n{masked}");

    hvtrace("convert all.hvt -o all.pftrace --to perfetto").run()?;
    let rows = command("labs/perfetto-query").arg(work.join("all.pftrace")).arg(SPANS).text()?;
    let rows: Vec<_> = rows.lines().skip(1).collect();
    ensure!(rows == ["worker request", "worker parse", "disk request"], "Perfetto has {rows:?}");

    let mut viewer = hvtrace("view --no-open all.hvt").stdout(Stdio::piped()).spawn()?;
    let mut address = String::new();
    let drawn = BufReader::new(viewer.stdout.take().context("no output")?)
        .read_line(&mut address)
        .map_err(Into::into)
        .and_then(|_| drawn(address.trim()));
    viewer.kill().and_then(|()| viewer.wait())?;
    let expected = ["disk: request", "disk: the disk is slow", "worker: parse", "worker: request"];
    let drawn = drawn?;
    ensure!(drawn == expected, "the viewer draws {drawn:?}");
    Ok(())
}

/// The thread and the name of each span and marker on the timeline, sorted.
fn drawn(address: &str) -> Result<Vec<String>> {
    let list = |value: &Value| value.as_array().cloned().unwrap_or_default();
    let index = |value: &Value| value.as_u64().unwrap_or(u64::MAX) as usize;
    let (layout, mut drawn) = (get(address, "layout")?, Vec::new());
    for track in list(&layout["tracks"]) {
        let thread = track["label"].as_str().and_then(|label| label.split(' ').next());
        for layer in list(&track["layers"]) {
            if layout["layers"][index(&layer)]["kind"] != "marks" {
                continue;
            }
            // The worker runs for milliseconds, but a request may ask for only so many columns.
            let until = index(&layout["duration"]) + 1;
            let shift = until.ilog2().saturating_sub(10);
            let query = format!("slices?layers={layer}&from=0&until={until}&shift={shift}");
            let slice = &get(address, &query)?[0];
            let (spans, bins) = (list(&slice["spans"]), list(&slice["bins"]));
            // What is narrower than a column comes as the peak of a bin.
            for key in spans.iter().skip(2).step_by(3).chain(bins.get(6)) {
                let name = layout["names"][index(key)].as_str().context("no name")?;
                drawn.push(format!("{}: {name}", thread.unwrap_or_default()));
            }
        }
    }
    drawn.sort();
    Ok(drawn)
}

fn get(address: &str, route: &str) -> Result<Value> {
    let [_, _, host, token, ..] = address.split('/').collect::<Vec<_>>()[..] else {
        anyhow::bail!("the viewer printed no address, but `{address}`");
    };
    let mut stream = BufReader::new(TcpStream::connect(host)?);
    write!(stream.get_mut(), "GET /{token}/{route} HTTP/1.1\r\nHost: {host}\r\n\r\n")?;
    let mut head = String::new();
    while stream.read_line(&mut head)? > 2 {}
    let length = head.lines().find_map(|line| line.strip_prefix("Content-Length: "));
    let body = stream.take(length.context("no length")?.parse()?);
    serde_json::from_reader(body).with_context(|| format!("{route}: {head}"))
}
