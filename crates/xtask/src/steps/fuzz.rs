use anyhow::Result;
use xtask::{Kind, Run, Step, command};

pub const STEP: Step = Step {
    name: "fuzz",
    about: "half a minute of libFuzzer on the readers of files",
    kind: Kind::Full,
    needs: &["fuzz"],
    run,
};

/// Each format, and a file to start from.
const SEEDS: &[(&str, &str)] = &[
    ("boot-log", "samples/boot/two-cpus.bin"),
    ("ftrace-text", "samples/kvm/known.report.txt.zst"),
    ("eventlib-text", "samples/eventlib/two-cpus.txt"),
    ("hvt", "samples/hvt/version-1.hvt"),
    ("hvt", "samples/hvt/version-1-plain.hvt"),
    ("kev", "samples/qnx/control-loop.kev"),
    ("qemu-log", "samples/qemu/seabios.log.zst"),
    ("svd", "samples/qemu/pl011.svd"),
    ("trace.dat", "samples/kvm/known.v7.dat"),
    ("virtualbox", "samples/virtualbox/vmm.tracelog.zst"),
    ("xentrace", "samples/xen/noisy-neighbour.xentrace.zst"),
];

fn run() -> Result<()> {
    SEEDS.iter().try_for_each(|(format, seed)| command("fuzz/run").args([format, "30", seed]).run())
}
