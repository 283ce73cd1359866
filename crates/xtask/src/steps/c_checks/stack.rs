//! The worst use of the stack, from the call graph that GCC writes under `-fcallgraph-info=su`.

use std::collections::BTreeMap;

use anyhow::{Context, Result, ensure};

/// In bytes. A call through a pointer, which is to the user's code, counts as nothing.
pub struct Usage {
    pub frame: u64,
    pub call: u64,
}

#[derive(Default)]
struct Function<'a> {
    frame: u64,
    callees: Vec<&'a str>,
}

/// Fails if a frame has no fixed size, or a function can call itself.
pub fn measure(graph: &str) -> Result<Usage> {
    let mut functions: BTreeMap<&str, Function<'_>> = BTreeMap::new();
    for line in graph.lines() {
        let quoted: Vec<_> = line.split('"').skip(1).step_by(2).collect();
        if line.starts_with("edge:") {
            functions.entry(quoted[0]).or_default().callees.push(quoted[1]);
        } else if line.starts_with("node:") {
            let function = functions.entry(quoted[0]).or_default();
            let sizes = quoted[1].split("\\n").find_map(|part| part.split_once(" bytes ("));
            if let Some((bytes, kind)) = sizes {
                ensure!(!kind.starts_with("dynamic)"), "the frame of {} has no bound", quoted[0]);
                function.frame = bytes.parse()?;
            }
        }
    }
    let mut call = 0;
    for name in functions.keys() {
        call = call.max(deepest(&functions, name, &mut Vec::new())?);
    }
    let frames = functions.values().map(|function| function.frame);
    let frame = frames.max().filter(|&bytes| bytes > 0).context("the graph has no frames")?;
    Ok(Usage { frame, call })
}

fn deepest<'a>(
    functions: &BTreeMap<&'a str, Function<'a>>,
    name: &'a str,
    callers: &mut Vec<&'a str>,
) -> Result<u64> {
    ensure!(!callers.contains(&name), "{name} calls itself: {callers:?}");
    let Some(function) = functions.get(name) else { return Ok(0) };
    callers.push(name);
    let mut below = 0;
    for callee in &function.callees {
        below = below.max(deepest(functions, callee, callers)?);
    }
    callers.pop();
    Ok(function.frame + below)
}
