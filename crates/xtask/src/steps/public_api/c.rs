//! What a C library offers: its symbols, and its headers as the compiler sees them.

use std::collections::BTreeSet;
use std::fmt::Write;
use std::fs;
use std::path::Path;
use std::process::Command;

use anyhow::{Result, ensure};
use xtask::{Run, command, root, source_files, target_dir};

/// A line for each item.
type Listing = BTreeSet<String>;

/// Each library's listing, its crate, and its file in the debug build.
const LIBRARIES: [(&str, &str, &str); 3] = [
    ("c-tracer", "hvtrace-c", "libhvtrace_c.rlib"),
    ("c-device", "hvtrace-device-c", "libhvtrace_device_c.a"),
    ("c-parser", "hvtrace-parser", "libhvtrace_parser.so"),
];
/// What `HVTRACE_EVENTS` defines for each event.
const GENERATED: [&str; 3] = ["hvtrace_log_", "hvtrace_slowly_", "hvtrace_store_"];

pub fn listings(work: &Path) -> Result<Vec<(String, Listing)>> {
    let (files, mut all) = (source_files()?, Vec::new());
    for (name, package, library) in LIBRARIES {
        let folder = format!("crates/{package}/include/");
        let headers = files.iter().filter(|file| file.starts_with(&folder)).cloned().collect();
        let headers = Headers { files: headers, work };
        let mut listing = symbols(&target_dir().join("debug").join(library))?;
        for (function, line) in headers.functions()? {
            let is_defined = line.starts_with("static") || listing.contains(&exported(&function));
            ensure!(is_defined, "{library} lacks {function}, which its header declares");
            listing.insert(format!("{function}: {line}"));
        }
        listing.extend(headers.macros()?.into_iter().chain(headers.types()?));
        all.push((name.into(), listing));
    }
    Ok(all)
}

fn exported(symbol: &str) -> String {
    format!("{symbol}: exported")
}

fn symbols(library: &Path) -> Result<Listing> {
    let mut nm = command("nm");
    nm.args(["--extern-only", "--defined-only", "--format=just-symbols"]).arg(library);
    // An archive holds Rust's own symbols too.
    let is_shared = library.extension().is_some_and(|it| it == "so");
    let names = nm.args(is_shared.then_some("--dynamic")).text()?;
    let is_ours = |name: &&str| is_shared || name.starts_with("hvtrace_") && !name.contains('.');
    Ok(names.lines().filter(is_ours).map(exported).collect())
}

struct Headers<'a> {
    files: Vec<String>,
    work: &'a Path,
}

impl Headers<'_> {
    /// The compiler, on `source` after all the headers.
    fn compiler(&self, source: &str) -> Result<Command> {
        let (file, mut gcc) = (self.work.join("probe.c"), command("gcc"));
        fs::write(&file, source)?;
        gcc.arg("-Icrates/hvtrace-c/include/hvtrace").arg(file);
        gcc.args(self.files.iter().flat_map(|header| ["-include", header]));
        Ok(gcc)
    }

    /// The name and the prototype of each. The library's private ones count: inline code calls them.
    fn functions(&self) -> Result<Vec<(String, String)>> {
        let file = self.work.join("prototypes");
        self.compiler("")?.args(["-fsyntax-only", "-aux-info"]).arg(&file).run()?;
        let function = |line: &str| {
            let prototype = line.split_once("*/ ")?.1.split(';').next()?;
            let name = last_word(prototype.split(" (").next()?);
            let is_private = prototype.starts_with("static")
                && (name.ends_with('_') || GENERATED.iter().any(|it| name.starts_with(it)));
            (name.starts_with("hvtrace_") && !is_private).then(|| (name.into(), prototype.into()))
        };
        Ok(fs::read_to_string(file)?.lines().filter_map(function).collect())
    }

    /// Each with its parameters, or else its value.
    fn macros(&self) -> Result<Listing> {
        let describe = |line: &str| {
            let definition = line.strip_prefix("#define ")?;
            let (name, rest) = definition.split_at(definition.find([' ', '('])?);
            let shown = match rest.starts_with('(') {
                true => rest.split_inclusive(')').next()?,
                false if name.starts_with("HVTRACE_TYPE_") => "",
                false => rest,
            };
            let is_public =
                name.starts_with("HVTRACE") && !name.ends_with('_') && !name.ends_with("_H");
            is_public.then(|| format!("{name}: macro{shown}"))
        };
        Ok(self.compiler("")?.args(["-E", "-dM"]).text()?.lines().filter_map(describe).collect())
    }

    /// The layout of each structure, the value of each enumerator, and the other typedefs, as a
    /// program prints them.
    fn types(&self) -> Result<Listing> {
        let mut probe = String::from("#include <stdio.h>\nint main(void) {\n");
        for header in &self.files {
            let source = without_comments(&fs::read_to_string(root().join(header))?);
            for (at, _) in source.match_indices('\n') {
                print_definition(&source[at + 1..], &mut probe)?;
            }
        }
        // Optimised, it keeps none of the headers' functions, and so needs no library.
        let program = self.work.join("probe");
        self.compiler(&(probe + "}"))?.args(["-O", "-o"]).arg(&program).run()?;
        Ok(command(program).text()?.lines().map(String::from).collect())
    }
}

/// Adds the statements that print what `source` defines on its first line, if anything.
fn print_definition(source: &str, probe: &mut String) -> std::fmt::Result {
    let mut print = |name: &str, format: &str, values: &str| {
        writeln!(probe, "printf(\"{name}: {format}\\n\"{values});")
    };
    let line = source.lines().next().unwrap_or_default();
    let Some((head, _)) = line.split_once('{') else {
        let name = last_word(line.split(['(', ';']).next().unwrap_or_default());
        let is_public = line.starts_with("typedef ") && !name.ends_with('_');
        return if is_public { print(name, line, "") } else { Ok(()) };
    };
    let body = source[head.len() + 1..].split('}').next().unwrap_or_default();
    let name = last_word(head);
    if head.starts_with("enum ") {
        for value in body.split(',').filter_map(|it| it.split_whitespace().next()) {
            print(value, "enumerator = %d", &format!(", {value}"))?;
        }
    } else if head.trim_start_matches("typedef ").starts_with("struct ") && !name.ends_with('_') {
        let ty = format!("struct {name}");
        print(
            name,
            "struct of %zu bytes, aligned to %zu",
            &format!(", sizeof({ty}), _Alignof({ty})"),
        )?;
        for declaration in body.split(';').map(str::trim).filter(|it| !it.is_empty()) {
            // A pointer to a function is alone, and has its name in the first parentheses.
            let members = declaration.split([')', '[']).next().unwrap_or_default().split(',');
            for member in members.map(last_word) {
                let values = format!(", offsetof({ty}, {member})");
                print(&format!("{name}.{member}"), &format!("at %zu, {declaration}"), &values)?;
            }
        }
    }
    Ok(())
}

fn last_word(text: &str) -> &str {
    text.rsplit(|it: char| !it.is_alphanumeric() && it != '_')
        .find(|it| !it.is_empty())
        .unwrap_or("")
}

fn without_comments(source: &str) -> String {
    let mut parts = source.split("/*");
    let first = parts.next();
    first.into_iter().chain(parts.filter_map(|it| Some(it.split_once("*/")?.1))).collect()
}
