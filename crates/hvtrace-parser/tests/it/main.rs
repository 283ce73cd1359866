//! Both examples, on a sample of each family of formats.

#[expect(dead_code, reason = "its `main` is not called")]
#[path = "../../examples/who_logs.rs"]
mod who_logs;

use std::path::{Path, PathBuf};
use std::process::{Command, Output};

use hvtrace_engine::InTimeOrder;
use hvtrace_parser::{ErrorKind, Item, OpenOptions, Parser, Severity};

const KEV: &str = "../../samples/qnx/control-loop.kev";

/// Compiles a C file against the library that cargo has put beside this test.
fn compile(compiler: &str, source: &str) -> PathBuf {
    let library = std::env::current_exe().unwrap().parent().unwrap().to_owned();
    let name = format!("{compiler}-{}", Path::new(source).file_stem().unwrap().display());
    let program = Path::new(env!("CARGO_TARGET_TMPDIR")).join(name);
    let mut command = Command::new(compiler);
    command.args("-Wall -Wextra -Wpedantic -Wconversion -Werror -Iinclude".split(' ')).arg(source);
    command.arg("-o").arg(&program).arg("-L").arg(&library).arg("-lhvtrace_parser");
    assert!(command.arg(format!("-Wl,-rpath,{}", library.display())).status().unwrap().success());
    program
}

fn run(program: &Path, arguments: &[&str]) -> (Option<i32>, String, String) {
    // Cargo's search path could hold an older build of the library.
    let Output { status, stdout, stderr } =
        Command::new(program).args(arguments).env_remove("LD_LIBRARY_PATH").output().unwrap();
    let text = |bytes| String::from_utf8_lossy(bytes).into_owned();
    (status.code(), text(&stdout), text(&stderr))
}

#[test]
fn the_rust_example_counts_by_task() {
    let expected = concat!(
        "      40 COMM:REC_MESSAGE by sensor (thread 4102/2)\n",
        "      10 COMM:REC_PULSE by logger (thread 4103/1)\n",
    );
    assert_eq!(who_logs::report(KEV, "COMM:REC_*").unwrap(), expected);
    let error = who_logs::report(KEV, "COMM:REC_MESAGE").unwrap_err().to_string();
    assert!(error.contains("COMM:REC_MESSAGE"), "{error}");
}

#[test]
fn c_and_rust_see_every_event_and_loss_of_each_format() {
    let list = compile("cc", "examples/list.c");
    let mut losses = 0;
    for sample in [
        "eventlib/two-cpus.txt",
        "hvt/version-1.hvt",
        "kvm/known.v7.dat",
        "qnx/control-loop.kev",
        "xen/noisy-neighbour.xentrace.zst",
    ] {
        let path = format!("../../samples/{sample}");
        let parser = Parser::open(&path).unwrap();
        let (status, text, _) = run(&list, &[&path]);
        let (mut lines, mut events) = (text.lines(), 0);
        for (item, line) in parser.items().zip(&mut lines) {
            let (start, is_event) = match item {
                Item::Event(it) => {
                    let task = it.task.as_ref().map_or("", |task| &task.label);
                    (format!("{} cpu {} [{task}] {}", it.time, it.cpu, it.name()), true)
                }
                Item::Loss(it) => (format!("{} cpu {} lost ", it.time, it.cpu), false),
                other => panic!("{other:?}"),
            };
            assert!(line.starts_with(&start), "{sample}: {line} is not {start}");
            *if is_event { &mut events } else { &mut losses } += 1;
        }
        let trace = hvtrace_formats::open(&path, &Default::default()).unwrap();
        assert_eq!(events, trace.activities(|_, _, _| {}).events(), "{sample}");
        let last = format!("{events} events at {} Hz", parser.hz().unwrap_or(0));
        assert_eq!((status, lines.collect::<Vec<_>>()), (Some(0), vec![last.as_str()]), "{sample}");
    }
    assert!(losses > 0);

    let (_, text, _) =
        run(&list, &[KEV, "KER_CALL:MSG_SENDV,*THREAD_NAME", "coid == 3 or pid == 4102"]);
    let lines: Vec<_> = text.lines().take(2).map(|line| line.split_once(' ').unwrap().1).collect();
    let expected = [
        "cpu 0 [idle] PROCESS:PROCTHREAD_NAME pid=4102 tid=2 name=sensor",
        "cpu 0 [control (thread 4101/1)] KER_CALL:MSG_SENDV coid=3 sparts=1 rparts=1 msg=101,0,10",
    ];
    assert_eq!(lines, expected);

    let (status, _, error) = run(&list, &["no-such-file"]);
    assert!(status == Some(2) && error.contains("no-such-file"), "{error}");
    let cut = Path::new(env!("CARGO_TARGET_TMPDIR")).join("cut.kev");
    std::fs::write(&cut, &std::fs::read(KEV).unwrap()[..3000]).unwrap();
    let (status, _, warning) = run(&list, &[cut.to_str().unwrap()]);
    assert!(status == Some(0) && warning.contains("the file ends at offset 3000"), "{warning}");
}

#[test]
fn options_apply_and_trouble_says_its_kind() {
    let kind = |path, options| Parser::open_with(path, &options).err().map(|error| error.kind());
    let plain = OpenOptions::default;
    assert_eq!(kind("no-such-file", plain()), Some(ErrorKind::Io(std::io::ErrorKind::NotFound)));
    assert_eq!(kind("Cargo.toml", plain()), Some(ErrorKind::Invalid));
    assert_eq!(kind(KEV, plain().format("kevv")), Some(ErrorKind::Usage));
    let xen = "../../samples/xen/noisy-neighbour.xentrace.zst";
    assert_eq!(Parser::open_with(xen, &plain().hz(1234)).unwrap().hz(), Some(1234));
    assert!(kind(xen, plain().with("vendor", "nobody")).is_some());

    let cut = Path::new(env!("CARGO_TARGET_TMPDIR")).join("short.kev");
    std::fs::write(&cut, &std::fs::read(KEV).unwrap()[..3000]).unwrap();
    let parser = Parser::open(cut).unwrap();
    assert!(parser.items().count() > 0);
    let problem = &parser.problems()[0];
    assert_eq!((problem.severity(), problem.kind()), (Severity::Truncated, "truncated"));
}

#[test]
fn callbacks_can_stop_a_run_and_misuse_is_refused() {
    assert_eq!(
        run(&compile("cc", "tests/it/calls.c"), &[KEV]),
        (Some(0), String::new(), String::new())
    );
}
