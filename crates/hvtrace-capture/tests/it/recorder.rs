//! What every live source is promised, whatever fails.

use std::io;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use hvtrace_capture::{
    Capture, Drain, Error, Filter, Flow, Item, LiveSource, Pass, Plan, Provider, Recorder, Result,
    Sink, TrackId, host_counter,
};
use hvtrace_model::{Clock, DECLARED, Place, Source};

/// A source, its drains and a sink, which note each step and fail at one.
#[derive(Clone)]
struct Probe {
    steps: Arc<Mutex<Vec<&'static str>>>,
    fails_at: &'static str,
    track: Option<TrackId>,
}

impl Probe {
    fn step(&self, name: &'static str) -> Result<()> {
        self.steps.lock().unwrap().push(name);
        if name == self.fails_at { Err(Error::new(format!("{name} failed"))) } else { Ok(()) }
    }
}

impl LiveSource for Probe {
    fn list(&mut self) -> Result<Vec<Provider>> {
        Ok(Vec::new())
    }

    fn set_filter(&mut self, _: &Filter) -> Result<()> {
        self.step("set_filter")
    }

    fn start(&mut self, _: &Plan, capture: &Capture) -> Result<Vec<Box<dyn Drain>>> {
        self.step("start")?;
        let source = Source { clock: Clock::new("monotonic", None), ..Source::new("p", DECLARED) };
        let source = capture.add_source(source, host_counter("monotonic"))?;
        let drain = |cpu| {
            let track = Some(capture.add_track(source, Place::Cpu(cpu), "probe")?);
            Ok(Box::new(Self { track, ..self.clone() }) as _)
        };
        (0..2).map(drain).collect()
    }

    fn stop(&mut self) -> Result<()> {
        self.step("stop")
    }

    fn restore(&mut self) -> Result<()> {
        self.step("restore")
    }
}

impl Drain for Probe {
    fn wait(&mut self, limit: Duration) -> Result<()> {
        std::thread::sleep(limit.min(Duration::from_millis(1)));
        Ok(())
    }

    fn drain(&mut self, capture: &Capture, pass: Pass) -> Result<Flow> {
        if pass == Pass::Last {
            self.step("last")?;
            capture.chunk(self.track.unwrap(), 0, b"data")?;
        }
        Ok(Flow::Idle)
    }
}

impl Sink for Probe {
    fn put(&mut self, item: Item<'_>) -> io::Result<()> {
        match item {
            Item::Chunk { .. } => self.step("chunk").map_err(io::Error::other)?,
            Item::Source(_, source) => assert!(source.clock.hz.is_some(), "the rate is measured"),
            _ => {}
        }
        Ok(())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }

    fn finish(self: Box<Self>) -> io::Result<()> {
        self.step("finish").map_err(io::Error::other)
    }
}

#[test]
fn sources_are_stopped_and_restored_whatever_fails() {
    for (fails_at, expected) in [
        ("nothing", "start stop last last restore finish"),
        ("start", "start stop restore"),
        ("stop", "start stop last last restore finish"),
        ("last", "start stop last last restore finish"),
        ("chunk", "start stop last last restore"),
    ] {
        let probe = Probe { steps: Arc::default(), fails_at, track: None };
        let sources: Vec<Box<dyn LiveSource>> = vec![Box::new(probe.clone())];
        let recorder = Recorder::start_sources(&Plan::default(), sources, probe.clone());
        match recorder.and_then(Recorder::finish) {
            Ok(report) => assert_eq!((fails_at, report.chunks), ("nothing", 2)),
            Err(error) => assert!(error.to_string().ends_with(&format!("{fails_at} failed"))),
        }
        let mut steps = probe.steps.lock().unwrap();
        steps.retain(|&step| step != "chunk");
        assert_eq!(steps.join(" "), expected);
    }
}
