//! A crate's items, from rustdoc's JSON.
//!
//! The usual tools for this leave out the values of constants, which here are event ids and
//! hypercall numbers, and each of their releases reads only some versions of that JSON.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use serde_json::Value;
use xtask::{Run, cargo, command, target_dir};

use super::Listing;
use super::syntax::{Syntax, UNKNOWN, list, tagged, text};

const PROMISED: [&str; 5] =
    ["hvtrace", "hvtrace-arm", "hvtrace-device", "hvtrace-parser", "hvtrace-tracing"];
/// The tracer has other clocks there.
const TARGETS: [&str; 2] = ["aarch64-unknown-none-softfloat", "riscv64gc-unknown-none-elf"];
/// The version of the JSON that this was written for, which is Rust 1.95's.
const FORMAT: u64 = 57;
/// The traits that the compiler implements by itself, and that programs rely on.
const AUTOMATIC: [&str; 2] = ["Send", "Sync"];
/// Derives implement these too, depending on the compiler.
const INCIDENTAL: [&str; 3] = ["StructuralPartialEq", "TrivialClone", "Drop"];

/// Each listing by name, and a warning if the toolchain may be why they differ.
pub fn listings(work: &Path) -> Result<(BTreeMap<String, Listing>, Option<String>)> {
    let mut format = FORMAT;
    let mut list_of = |name: &str, source: &str, flags: &[String]| {
        let document = document(work, name, source, flags)?;
        format = document["format_version"].as_u64().unwrap_or(0);
        Lister::listing(&document).with_context(|| doubt(format).unwrap_or(format!("in {name}")))
    };
    let (mut all, built) = (BTreeMap::new(), Built::new()?);
    for name in PROMISED {
        let source = format!("crates/{name}/src/lib.rs");
        let mut listing = list_of(name, &source, &built.flags(name)?)?;
        for target in TARGETS.iter().filter(|_| name == "hvtrace") {
            let cpu = target.split('-').next().unwrap_or(target);
            let there = list_of(name, &source, &[format!("--target={target}")])?;
            let own = there.difference(&listing).map(|line| format!("{line} [{cpu}]"));
            listing.extend(own.collect::<Vec<_>>());
        }
        all.insert(name.into(), listing);
    }
    all.insert("hypervisor-calls".into(), list_of("call", "hypervisor/abi/src/call.rs", &[])?);
    Ok((all, doubt(format)))
}

fn doubt(format: u64) -> Option<String> {
    (format != FORMAT).then(|| {
        format!(
            "This rustdoc writes version {format} of its JSON, and the check knows version \
             {FORMAT}. Try Rust 1.95, or teach crates/xtask/src/steps/public_api the new version"
        )
    })
}

/// Not through cargo, which would rebuild dependencies for `RUSTC_BOOTSTRAP`.
fn document(work: &Path, name: &str, source: &str, flags: &[String]) -> Result<Value> {
    let name = name.replace('-', "_");
    let mut rustdoc = command("rustdoc");
    rustdoc.env("RUSTC_BOOTSTRAP", "1").args(["-Zunstable-options", "--output-format=json"]);
    rustdoc.args(["--edition=2024", "--crate-type=lib", "--crate-name", &name, source]);
    rustdoc.args(flags).arg("--out-dir").arg(work).run()?;
    Ok(serde_json::from_slice(&fs::read(work.join(name).with_extension("json"))?)?)
}

/// The workspace's debug build, in which each promised crate has every feature but `off`.
struct Built {
    packages: Value,
    artifacts: Vec<Value>,
}

impl Built {
    fn new() -> Result<Self> {
        let mut build = cargo("build --workspace --lib --bins --examples");
        let messages = build.arg("--message-format=json-render-diagnostics").text()?;
        let artifacts = messages.lines().flat_map(serde_json::from_str).collect();
        let packages = cargo("metadata --no-deps --format-version 1").json()?["packages"].take();
        Ok(Self { packages, artifacts })
    }

    /// The features and the file of a package's library.
    fn library(&self, package: &str) -> Option<(&Value, &str)> {
        let name = package.replace('-', "_");
        self.artifacts.iter().filter(|it| it["target"]["name"] == name).find_map(|it| {
            let file = list(&it["filenames"]).map(text).find(|file| file.ends_with(".rlib"))?;
            Some((&it["features"], file))
        })
    }

    fn flags(&self, name: &str) -> Result<Vec<String>> {
        let package =
            list(&self.packages).find(|it| it["name"] == name).context("no such crate")?;
        let (features, _) = self.library(name).with_context(|| format!("{name} was not built"))?;
        let mut flags = vec![format!("-Ldependency={}", target_dir().join("debug/deps").display())];
        flags.push("-Drustdoc::all".into());
        flags.extend(list(features).map(|feature| format!("--cfg=feature={feature}")));
        for dependency in list(&package["dependencies"]).filter(|it| it["kind"].is_null()) {
            let name = text(&dependency["name"]);
            let file = self.library(name).map(|(_, file)| file);
            flags.extend(file.map(|file| format!("--extern={}={file}", name.replace('-', "_"))));
        }
        Ok(flags)
    }
}

struct Lister<'a> {
    index: &'a Value,
    syntax: Syntax<'a>,
    lines: Listing,
    /// The ids of the items that have a public path.
    reached: BTreeSet<String>,
    undocumented: Vec<String>,
}

impl<'a> Lister<'a> {
    fn listing(document: &'a Value) -> Result<Listing> {
        let (index, syntax) = (&document["index"], Syntax::new(&document["paths"]));
        let (lines, reached, undocumented) = Default::default();
        let mut lister = Self { index, syntax, lines, reached, undocumented };
        let root = lister.get(&document["root"]);
        lister.item(text(&root["name"]), root, "");

        for (id, path) in lister.syntax.mentioned.take() {
            let home = path.split("::").next().unwrap_or_default();
            let is_public = match home == root["name"] {
                true => lister.reached.contains(&id),
                false => {
                    !home.starts_with("hvtrace") || PROMISED.contains(&&*home.replace('_', "-"))
                }
            };
            ensure!(is_public, "the API mentions {path}, which is internal");
        }
        ensure!(lister.undocumented.is_empty(), "no documentation: {:?}", lister.undocumented);
        let unknown = lister.lines.iter().find(|line| line.contains(UNKNOWN));
        ensure!(unknown.is_none(), "cannot list `{}`", unknown.map_or("", |line| line));
        Ok(lister.lines)
    }

    fn get(&self, id: &Value) -> &'a Value {
        &self.index[id.to_string()]
    }

    /// The `impl` blocks with these ids.
    fn blocks(&self, ids: &Value) -> Vec<&'a Value> {
        list(ids).map(|id| &self.get(id)["inner"]["impl"]).collect()
    }

    /// `context` has the generics of the block that the item is in.
    fn item(&mut self, path: &str, item: &'a Value, context: &str) {
        self.reached.insert(item["id"].to_string());
        let (kind, inner) = tagged(&item["inner"]);
        let (syntax, generics) = (&self.syntax, self.syntax.generics(&inner["generics"]));
        let (shape, members) = tagged(&inner["kind"]);
        let is_opaque = members["has_stripped_fields"] == true;
        let what = match kind {
            "module" => "mod".into(),
            "struct" | "variant" if is_opaque => format!("{kind}{generics} with private fields"),
            "struct" if shape == "tuple" && list(members).any(Value::is_null) => {
                format!("struct{generics} with private fields")
            }
            "struct" | "variant" | "enum" => format!("{kind}{generics}"),
            "struct_field" => syntax.ty(inner),
            "trait" => format!("trait{generics}{}", syntax.bounded(&inner["bounds"])),
            "function" if inner["has_body"] == false => syntax.function(inner) + " to implement",
            "function" => syntax.function(inner),
            "type_alias" | "assoc_type" => {
                let value = Some(&inner["type"]).filter(|ty| !ty.is_null());
                let value = value.map_or(String::new(), |ty| format!(" = {}", syntax.ty(ty)));
                format!("type{generics}{}{value}", syntax.bounded(&inner["bounds"]))
            }
            "constant" | "assoc_const" => syntax.constant(inner),
            "macro" => text(inner).split_whitespace().collect::<Vec<_>>().join(" "),
            _ => format!("{UNKNOWN} {kind}"),
        };
        self.lines.insert(format!("{path}: {what}{}{context}", attributes(item)));

        // `missing_docs` does not look inside `events!`.
        let needs_none = context.starts_with(" in impl") && kind == "assoc_type"
            || text(&item["name"]).parse::<u8>().is_ok();
        self.undocumented.extend((item["docs"].is_null() && !needs_none).then(|| path.into()));

        let fields = if shape == "tuple" { members } else { &members["fields"] };
        let children = [&inner["items"], &inner["variants"], fields].into_iter().flat_map(list);
        children.filter(|id| !id.is_null()).for_each(|id| self.child(path, self.get(id), ""));
        self.discriminants(path, &inner["variants"]);
        self.implementations(path, &item["id"], &inner["impls"]);
        for block in self.blocks(&inner["implementations"]) {
            if block["blanket_impl"].is_null() {
                let (generics, ty) = (&block["generics"], self.syntax.ty(&block["for"]));
                self.lines
                    .insert(format!("{path}: impl{} for {ty}", self.syntax.generics(generics)));
            }
        }
    }

    fn child(&mut self, parent: &str, item: &'a Value, context: &str) {
        let (name, item) = match &item["inner"]["use"] {
            Value::Null => (&item["name"], item),
            // One from another crate is not in the index, and so is refused as unknown.
            export => (&export["name"], self.get(&export["id"])),
        };
        self.item(&format!("{parent}::{}", text(name)), item, context);
    }

    /// The numbers of an enum without fields, which `as` gives away.
    fn discriminants(&mut self, path: &str, variants: &Value) {
        let variants: Vec<_> = list(variants).map(|id| self.get(id)).collect();
        if variants.iter().all(|it| it["inner"]["variant"]["kind"] == "plain") {
            let mut number = -1i128;
            for variant in variants {
                let given = text(&variant["inner"]["variant"]["discriminant"]["value"]);
                number = given.parse().unwrap_or(number + 1);
                let line = format!("{path}::{}: variant", text(&variant["name"]));
                self.lines.remove(&line);
                self.lines.insert(format!("{line} = {number}"));
            }
        }
    }

    fn implementations(&mut self, path: &str, id: &Value, blocks: &Value) {
        let mut traits = BTreeSet::new();
        for block in self.blocks(blocks) {
            let generics = self.syntax.generics(&block["generics"]);
            let items = list(&block["items"]).map(|id| self.get(id)).collect::<Vec<_>>();
            if block["trait"].is_null() {
                let context = format!(" in impl{generics} {}", self.syntax.ty(&block["for"]));
                let context = if context.contains(':') { &context } else { "" };
                items.into_iter().for_each(|item| self.child(path, item, context));
                continue;
            }
            let name = text(&block["trait"]["path"]).rsplit("::").next().unwrap_or_default();
            let is_listed = match block["is_synthetic"] == true {
                true => AUTOMATIC.contains(&name) && block["is_negative"] == false,
                false => block["blanket_impl"].is_null() && !INCIDENTAL.contains(&name),
            };
            // `impl From<This> for That` is among the blocks of both.
            if is_listed && block["for"]["resolved_path"]["id"] == *id {
                traits.insert(self.syntax.path(&block["trait"]));
                let types = items.into_iter().filter(|it| it["inner"]["assoc_type"].is_object());
                types.for_each(|item| self.child(path, item, &format!(" in impl {name}")));
            }
        }
        if !traits.is_empty() {
            self.lines.insert(format!("{path}: impl {}", Vec::from_iter(traits).join(" + ")));
        }
    }
}

fn attributes(item: &Value) -> String {
    let shown = list(&item["attrs"]).filter_map(|attribute| match tagged(attribute) {
        ("non_exhaustive", _) => Some(", non_exhaustive".into()),
        ("repr", repr) => {
            Some(format!(", repr({})", repr["int"].as_str().unwrap_or(text(&repr["kind"]))))
        }
        _ => None::<String>,
    });
    shown.collect()
}
