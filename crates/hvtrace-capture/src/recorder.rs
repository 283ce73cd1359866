//! Runs live sources from start to restoration.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

use crate::live::check_filter;
use crate::{
    Cannot, Capture, Drain, Error, Flow, LiveSource, Pass, Plan, Report, Result, RingSink, Sink,
};

/// How soon the end of a recording is noticed.
const TICK: Duration = Duration::from_millis(20);

/// A recording in progress. Dropping it stops the sources and restores them.
pub struct Recorder {
    sources: Vec<Box<dyn LiveSource>>,
    threads: Vec<JoinHandle<Result<()>>>,
    shared: Arc<Shared>,
    started: Instant,
    duration: Option<Duration>,
}

struct Shared {
    capture: Capture,
    /// Release after the sources have stopped, Acquire before a drain's last pass.
    stopped: AtomicBool,
    /// A drain has failed. It orders nothing: the error comes from joining the thread.
    failed: AtomicBool,
}

impl Recorder {
    /// Starts recording `sources`, whatever `plan` names.
    pub fn start_sources(
        plan: &Plan,
        mut sources: Vec<Box<dyn LiveSource>>,
        sink: impl Sink + 'static,
    ) -> Result<Self> {
        plan.check()?;
        if !plan.filter.is_empty() && !plan.wait {
            check_filter(&mut sources, &plan.filter)?;
        }
        let mut sink: Box<dyn Sink> = Box::new(sink);
        if plan.ring {
            sink = Box::new(RingSink::new(sink, plan.buffer_bytes()));
        }
        let shared = Shared {
            capture: Capture::new(plan, sink),
            stopped: AtomicBool::new(false),
            failed: AtomicBool::new(false),
        };
        let mut recorder = Self {
            sources: Vec::new(),
            threads: Vec::new(),
            shared: Arc::new(shared),
            started: Instant::now(),
            duration: plan.duration.map(|duration| duration.0),
        };
        for mut source in sources {
            let drains = source.start(plan, &recorder.shared.capture);
            // Also one that has failed, which still has to be stopped and restored.
            recorder.sources.push(source);
            for drain in drains? {
                recorder.spawn(drain, plan.flush_period())?;
            }
        }
        recorder.started = Instant::now();
        Ok(recorder)
    }

    fn spawn(&mut self, drain: Box<dyn Drain>, flush_period: Duration) -> Result<()> {
        let shared = Arc::clone(&self.shared);
        let thread = std::thread::Builder::new().name("hvtrace-drain".into()).spawn(move || {
            let result = run(drain, &shared, flush_period);
            shared.failed.fetch_or(result.is_err(), Ordering::Relaxed);
            result
        });
        self.threads.push(thread.cannot("start a thread")?);
        Ok(())
    }

    /// Whether the plan is fulfilled, all producers are gone, or something has failed.
    pub fn is_over(&self) -> bool {
        self.duration.is_some_and(|duration| self.started.elapsed() >= duration)
            || self.shared.capture.is_full()
            || self.shared.failed.load(Ordering::Relaxed)
            || self.threads.iter().all(JoinHandle::is_finished)
    }

    /// What has been taken so far.
    pub fn report(&self) -> Report {
        Report { elapsed: self.started.elapsed(), ..self.shared.capture.report() }
    }

    /// Goes on until it is over, or until `stop` says so when asked, 10 to 50 times a second.
    pub fn run(self, mut stop: impl FnMut(&Self) -> bool) -> Result<Report> {
        while !self.is_over() && !stop(&self) {
            let left = self.duration.map(|limit| limit.saturating_sub(self.started.elapsed()));
            // Waking costs CPU time, and a long recording can bear to end a little later.
            let tick = (self.started.elapsed() / 10).clamp(TICK, 5 * TICK);
            std::thread::sleep(left.unwrap_or(tick).min(tick));
        }
        self.finish()
    }

    /// Stops now, takes what is left, restores the sources and ends the trace.
    pub fn finish(mut self) -> Result<Report> {
        let elapsed = self.started.elapsed();
        let drained = self.wind_up();
        // What was taken before a source failed still deserves its index.
        let finished = self.shared.capture.finish();
        drained.and(finished).map(|()| Report { elapsed, ..self.shared.capture.report() })
    }

    /// Takes every step whatever fails, and returns the first error.
    fn wind_up(&mut self) -> Result<()> {
        let mut sources = std::mem::take(&mut self.sources);
        let mut results: Vec<_> = sources.iter_mut().map(|source| source.stop()).collect();
        self.shared.stopped.store(true, Ordering::Release);
        for thread in self.threads.drain(..) {
            results.push(thread.join().unwrap_or(Err(Error::Panicked("a drain"))));
        }
        results.extend(sources.iter_mut().map(|source| source.restore()));
        results.into_iter().collect()
    }
}

impl Drop for Recorder {
    fn drop(&mut self) {
        let _ = self.wind_up();
    }
}

fn run(mut drain: Box<dyn Drain>, shared: &Shared, period: Duration) -> Result<()> {
    let capture = &shared.capture;
    let mut next_flush = Instant::now() + period;
    while !shared.stopped.load(Ordering::Acquire) {
        let now = Instant::now();
        let pass = if now >= next_flush { Pass::Flush } else { Pass::Whole };
        let flow = drain.drain(capture, pass)?;
        if pass == Pass::Flush {
            capture.flush()?;
            next_flush = now + period;
        }
        match flow {
            Flow::Idle => drain.wait((next_flush - now).min(5 * TICK))?,
            Flow::Busy => {}
            Flow::Ended => break,
        }
    }
    drain.drain(capture, Pass::Last).map(drop)
}
