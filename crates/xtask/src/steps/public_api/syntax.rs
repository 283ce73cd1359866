//! Rust's types and signatures, from rustdoc's JSON back to text.

use std::cell::RefCell;
use std::collections::BTreeMap;

use serde_json::Value;

/// Stands for whatever is not understood.
pub const UNKNOWN: &str = "<unknown>";

pub fn list(value: &Value) -> impl Iterator<Item = &Value> {
    value.as_array().into_iter().flatten()
}

pub fn text(value: &Value) -> &str {
    value.as_str().unwrap_or(UNKNOWN)
}

/// The name and the contents of an enum's variant.
pub fn tagged(value: &Value) -> (&str, &Value) {
    let only = value.as_object().and_then(|object| object.iter().next());
    only.map_or((text(value), &Value::Null), |(name, contents)| (name, contents))
}

/// `parts` between `open` and `close`, or nothing if there are none.
fn between(open: &str, parts: impl Iterator<Item = String>, close: &str) -> String {
    let parts = parts.collect::<Vec<_>>().join(", ");
    if parts.is_empty() { parts } else { format!("{open}{parts}{close}") }
}

fn word<'a>(flag: &Value, word: &'a str) -> &'a str {
    if *flag == true { word } else { "" }
}

pub struct Syntax<'a> {
    paths: &'a Value,
    /// The id and the full path of each type and trait that has been written.
    pub mentioned: RefCell<BTreeMap<String, String>>,
}

impl<'a> Syntax<'a> {
    pub fn new(paths: &'a Value) -> Self {
        Self { paths, mentioned: RefCell::default() }
    }

    pub fn ty(&self, ty: &Value) -> String {
        let (kind, it) = tagged(ty);
        match kind {
            "primitive" | "generic" => text(it).into(),
            "resolved_path" => self.path(it),
            "borrowed_ref" => {
                let lifetime = it["lifetime"].as_str().map_or(String::new(), |it| format!("{it} "));
                format!("&{lifetime}{}{}", word(&it["is_mutable"], "mut "), self.ty(&it["type"]))
            }
            "raw_pointer" if it["is_mutable"] == true => format!("*mut {}", self.ty(&it["type"])),
            "raw_pointer" => format!("*const {}", self.ty(&it["type"])),
            "slice" => format!("[{}]", self.ty(it)),
            "array" => format!("[{}; {}]", self.ty(&it["type"]), text(&it["len"])),
            "tuple" => format!("({})", between("", list(it).map(|it| self.ty(it)), "")),
            "impl_trait" => format!("impl {}", self.bounds(it)),
            "dyn_trait" => {
                between("dyn ", list(&it["traits"]).map(|it| self.path(&it["trait"])), "")
            }
            "function_pointer" => self.function(it),
            "qualified_path" => {
                let (ty, name) = (self.ty(&it["self_type"]), text(&it["name"]));
                format!("{ty}::{name}{}", self.arguments(&it["args"]))
            }
            _ => UNKNOWN.into(),
        }
    }

    /// Names lose their modules, which may be private, but another library's keep its name.
    pub fn path(&self, path: &Value) -> String {
        let (id, arguments) = (path["id"].to_string(), self.arguments(&path["args"]));
        let known = &self.paths[&id];
        let parts: Vec<_> = list(&known["path"]).map(text).collect();
        let [home, .., name] = parts[..] else { return format!("{UNKNOWN} {}", path["path"]) };
        self.mentioned.borrow_mut().insert(id, parts.join("::"));
        match (home, parts[1]) {
            ("core" | "std", module @ ("io" | "fmt")) => format!("{module}::{name}{arguments}"),
            ("core" | "alloc" | "std", _) => format!("{name}{arguments}"),
            _ if known["crate_id"] == 0 => format!("{name}{arguments}"),
            _ => format!("{home}::{name}{arguments}"),
        }
    }

    fn arguments(&self, arguments: &Value) -> String {
        let (kind, it) = tagged(arguments);
        if kind == "parenthesized" {
            let inputs = between("", list(&it["inputs"]).map(|it| self.ty(it)), "");
            return format!("({inputs}){}", self.output(it));
        }
        let plain = list(&it["args"]).map(|argument| match tagged(argument) {
            ("lifetime", name) => text(name).into(),
            ("const", constant) => text(&constant["expr"]).into(),
            (_, ty) => self.ty(ty),
        });
        let named = list(&it["constraints"]).map(|it| {
            format!("{} = {}", text(&it["name"]), self.ty(&it["binding"]["equality"]["type"]))
        });
        between("<", plain.chain(named), ">")
    }

    fn bounds(&self, bounds: &Value) -> String {
        let each = list(bounds).map(|bound| match tagged(bound) {
            ("trait_bound", it) if it["modifier"] == "maybe" => {
                format!("?{}", self.path(&it["trait"]))
            }
            ("trait_bound", it) => self.path(&it["trait"]),
            ("use", it) => between("use<", list(it).map(|it| text(tagged(it).1).into()), ">"),
            (_, lifetime) => text(lifetime).into(),
        });
        each.collect::<Vec<_>>().join(" + ")
    }

    /// The bounds after a colon, if there are any.
    pub fn bounded(&self, bounds: &Value) -> String {
        between(": ", list(bounds).take(1).map(|_| self.bounds(bounds)), "")
    }

    /// The parameters, and after them any `where` clause.
    pub fn generics(&self, generics: &Value) -> String {
        let named =
            list(&generics["params"]).filter(|it| it["kind"]["type"]["is_synthetic"] != true);
        let parameters = named.map(|it| match (text(&it["name"]), tagged(&it["kind"])) {
            (name, ("const", it)) => format!("const {name}: {}", self.ty(&it["type"])),
            (name, (_, it)) if it["default"].is_null() => {
                format!("{name}{}", self.bounded(&it["bounds"]))
            }
            (name, (_, it)) => {
                format!("{name}{} = {}", self.bounded(&it["bounds"]), self.ty(&it["default"]))
            }
        });
        let clauses = list(&generics["where_predicates"]).map(|it| &it["bound_predicate"]);
        let clauses = clauses.map(|it| self.ty(&it["type"]) + &self.bounded(&it["bounds"]));
        between("<", parameters, ">") + &between(" where ", clauses, "")
    }

    pub fn function(&self, function: &Value) -> String {
        let (header, signature) = (&function["header"], &function["sig"]);
        let inputs = list(&signature["inputs"]).map(|it| match (text(&it[0]), self.ty(&it[1])) {
            ("self", ty) => ty.replace("Self", "self"),
            (name, ty) => format!("{name}: {ty}"),
        });
        format!(
            "{}{}{}fn{}({}){}",
            word(&header["is_const"], "const "),
            word(&header["is_unsafe"], "unsafe "),
            word(&(header["abi"] != "Rust").into(), "extern "),
            self.generics(&function["generics"]),
            between("", inputs, ""),
            self.output(signature),
        )
    }

    fn output(&self, signature: &Value) -> String {
        let output = Some(&signature["output"]).filter(|it| !it.is_null());
        between(" -> ", output.into_iter().map(|it| self.ty(it)), "")
    }

    /// With its value, where rustdoc knows it: a literal as it is written, or else a number.
    pub fn constant(&self, constant: &Value) -> String {
        let it = &constant["const"];
        let value = match it["is_literal"] == true {
            true => &it["expr"],
            false if it.is_null() => &constant["value"],
            false => &it["value"],
        };
        let ty = self.ty(&constant["type"]);
        let value = value.as_str().filter(|&value| value != "_");
        let value = value.map(|value| value.strip_suffix(&ty).unwrap_or(value).into());
        format!("const {ty}{}", between(" = ", value.into_iter(), ""))
    }
}
