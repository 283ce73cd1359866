//! Register names from CMSIS-SVD files.
//!
//! Only names, places, sizes and access rights are read, so a vendor's file that breaks the schema
//! elsewhere still serves.

use std::collections::BTreeMap;
use std::sync::Arc;

use hvtrace_model::{Bus, RegisterPlace};
use roxmltree::{Document, Node};

/// Arrays multiply, so a small file can describe any number of registers and fields.
const MAX_ELEMENTS: usize = 1 << 21;
/// A name counts as one more element for so many bytes.
const ELEMENT_BYTES: usize = 32;
/// Further registers at one address are left out, since each access would try them all.
const MAX_ALTERNATIVES: usize = 16;
const MAX_TAGS: usize = 1 << 25;
/// Of elements within elements, and of one `derivedFrom` after another.
const MAX_DEPTH: usize = 32;
const MAX_NAME_BYTES: usize = 256;
const MAX_REGISTER_BYTES: u64 = 16;

/// Why an SVD file cannot be used.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct SvdError(String);

type Result<T> = std::result::Result<T, SvdError>;

#[derive(Clone, Debug)]
struct BitField {
    name: String,
    shift: u32,
    width: u32,
}

#[derive(Clone, Debug)]
struct Described {
    name: String,
    bytes: u64,
    /// The one direction in which it may be used: `true` is writing.
    only: Option<bool>,
    fields: Arc<[BitField]>,
}

/// The registers of any number of SVD files.
#[derive(Clone, Debug, Default)]
pub struct RegisterNames {
    by_address: BTreeMap<u64, Vec<Described>>,
    /// Each peripheral's base, by its name in lower case.
    bases: BTreeMap<String, u64>,
}

/// A register, and how far into it an access begins.
#[derive(Clone, Copy, Debug)]
pub struct Register<'a> {
    described: &'a Described,
    offset: u64,
}

impl Register<'_> {
    /// `UART0.DR`, or `UART0.DR+1` for an access that begins inside it.
    pub fn name(&self) -> String {
        match self.offset {
            0 => self.described.name.clone(),
            offset => format!("{}+{offset}", self.described.name),
        }
    }

    /// The fields that are not zero in a little-endian `value`: `TXE MODE=2`.
    pub fn fields(&self, value: u64) -> String {
        let value = u128::from(value) << (8 * self.offset);
        let set = self.described.fields.iter().filter_map(|BitField { name, shift, width }| {
            match value.checked_shr(*shift)? & ((1 << width) - 1) {
                0 => None,
                _ if *width == 1 => Some(name.clone()),
                bits @ ..10 => Some(format!("{name}={bits}")),
                bits => Some(format!("{name}={bits:#x}")),
            }
        });
        set.collect::<Vec<_>>().join(" ")
    }
}

impl RegisterNames {
    /// Adds the registers of one file.
    pub fn add_svd(&mut self, text: &str) -> Result<()> {
        // A prompt or a title may stand above it.
        let is_above = |line: &&str| !line.trim_start().starts_with('<');
        let above = text.split_inclusive('\n').take_while(is_above);
        let (lines, bytes) = above.fold((0, 0), |sum, line| (sum.0 + 1, sum.1 + line.len()));
        let text = text[bytes..].trim_start();
        if text.is_empty() {
            return Err(SvdError("it is not XML: no line starts with `<`".into()));
        }
        self.add_document(text).map_err(|SvdError(cause)| match lines {
            0 => SvdError(cause),
            _ => SvdError(format!(
                "{cause}; lines count from line {}, where the XML starts",
                lines + 1
            )),
        })
    }

    fn add_document(&mut self, text: &str) -> Result<()> {
        let not_xml = |cause| SvdError(format!("it is not XML: {cause}"));
        // The XML parser recurses.
        if nesting(text) > 2 * MAX_DEPTH {
            return Err(SvdError(format!("its elements nest over {} deep", 2 * MAX_DEPTH)));
        }
        let document = Document::parse(text).map_err(not_xml)?;
        let device = document.root_element();
        let peripherals = own(device, "peripherals");
        let peripherals =
            peripherals.ok_or(SvdError("it has no <peripherals>, so it is no SVD file".into()))?;
        let mut walk = Walk { names: self, peripherals, elements: 0, tags: 0 };
        let outer = Scope { name: String::new(), address: 0, bits: 32, only: None, depth: 0 }
            .within(&[device])?;
        peripherals
            .children()
            .filter(|node| node.has_tag_name("peripheral"))
            .try_for_each(|node| walk.element(node, &outer))
    }

    /// The register at a place. If `device` has a peripheral's name, offsets count from that
    /// peripheral, so that a PCI BAR may lie anywhere.
    pub fn find(
        &self,
        device: &str,
        bus: Bus,
        place: RegisterPlace,
        write: bool,
    ) -> Option<Register<'_>> {
        if bus == Bus::Config || self.by_address.is_empty() {
            return None;
        }
        let base = self.bases.get(&device.to_lowercase());
        let moved = base.zip(place.within).and_then(|(base, (_, offset))| base.checked_add(offset));
        let address = moved.or(place.address)?;
        let near = self.by_address.range(address.saturating_sub(MAX_REGISTER_BYTES - 1)..=address);
        let all = near.rev().flat_map(|(start, all)| {
            all.iter().map(move |described| Register { described, offset: address - start })
        });
        all.filter(|it| it.offset < it.described.bytes)
            .min_by_key(|it| it.described.only == Some(!write))
    }
}

/// No less than the depth of the deepest element.
fn nesting(text: &str) -> usize {
    let (mut depth, mut deepest, mut rest) = (0usize, 0, text);
    while let Some((_, tag)) = rest.split_once('<') {
        let mut closers = [("!--", "-->"), ("![CDATA[", "]]>"), ("?", "?>")].into_iter();
        if let Some((_, closer)) = closers.find(|(opener, _)| tag.starts_with(opener)) {
            rest = tag.split_once(closer).map_or("", |(_, rest)| rest);
            continue;
        }
        let mut quote = None;
        let is_end = |c: char| {
            quote = if quote == Some(c) {
                None
            } else {
                quote.or(matches!(c, '"' | '\'').then_some(c))
            };
            quote.is_none() && c == '>'
        };
        let inside;
        (inside, rest) = tag.split_once(is_end).unwrap_or((tag, ""));
        depth = if inside.starts_with('/') {
            depth.saturating_sub(1)
        } else {
            depth + usize::from(!inside.ends_with('/'))
        };
        deepest = deepest.max(depth);
    }
    deepest
}

fn fault(node: Node<'_, '_>, cause: impl std::fmt::Display) -> SvdError {
    SvdError(format!("line {}: {cause}", node.document().text_pos_at(node.range().start).row))
}

fn own<'a>(node: Node<'a, 'a>, tag: &str) -> Option<Node<'a, 'a>> {
    node.children().find(|child| child.has_tag_name(tag))
}

/// A property of an element, or else of what it is derived from.
fn property<'a>(lineage: &[Node<'a, 'a>], tag: &str) -> Option<Node<'a, 'a>> {
    lineage.iter().find_map(|&node| own(node, tag))
}

fn text<'a>(node: Node<'a, 'a>) -> &'a str {
    node.text().unwrap_or_default().trim()
}

fn number<'a>(lineage: &[Node<'a, 'a>], tag: &str) -> Result<Option<u64>> {
    let Some(node) = property(lineage, tag) else { return Ok(None) };
    let written = text(node).trim_start_matches('+').to_ascii_lowercase();
    let mut prefixes = [("0x", 16), ("#", 2), ("0b", 2), ("", 10)].into_iter();
    let parsed = prefixes
        .find_map(|(prefix, radix)| u64::from_str_radix(written.strip_prefix(prefix)?, radix).ok());
    parsed
        .map(Some)
        .ok_or_else(|| fault(node, format!("<{tag}> is {written:?}, which is no number")))
}

/// What an element hands down to those inside it.
#[derive(Clone)]
struct Scope {
    name: String,
    address: u64,
    bits: u64,
    only: Option<bool>,
    depth: usize,
}

impl Scope {
    fn within<'a>(&self, lineage: &[Node<'a, 'a>]) -> Result<Self> {
        let only = property(lineage, "access").map_or(self.only, |access| match text(access) {
            "read-only" => Some(false),
            "write-only" | "writeOnce" => Some(true),
            _ => None,
        });
        Ok(Self {
            bits: number(lineage, "size")?.unwrap_or(self.bits),
            only,
            depth: self.depth + 1,
            ..self.clone()
        })
    }
}

struct Walk<'a, 'n> {
    names: &'n mut RegisterNames,
    peripherals: Node<'a, 'a>,
    elements: usize,
    tags: usize,
}

impl<'a> Walk<'a, '_> {
    /// Adds a peripheral, a cluster or a register.
    fn element(&mut self, node: Node<'a, 'a>, outer: &Scope) -> Result<()> {
        let lineage = self.lineage(node)?;
        // Each instance of an array reads its members' tags again.
        let is_leaf = node.has_tag_name("register");
        let tags = |it: &Node<'_, '_>| {
            if is_leaf { it.descendants().count() } else { it.children().count() }
        };
        self.visit(node, lineage.iter().map(tags).sum())?;
        let mut scope = outer.within(&lineage)?;
        if scope.depth > MAX_DEPTH {
            return Err(fault(node, "a cluster is derived from one that holds it"));
        }
        let (is_peripheral, is_register) =
            (node.has_tag_name("peripheral"), node.has_tag_name("register"));
        let tag = if is_peripheral { "baseAddress" } else { "addressOffset" };
        let offset =
            number(&lineage, tag)?.ok_or_else(|| fault(node, format!("<{tag}> is missing")))?;
        let fields: Arc<[_]> = self.fields(&lineage)?.into();
        // Each inherited member is sought among those of the heirs.
        let mut of_heirs = 0;
        for &holder in &lineage {
            self.visit(node, tags_inside(holder) * (of_heirs + 1))?;
            of_heirs += tags_inside(holder);
        }
        let members = if is_register { Vec::new() } else { members_of(&lineage) };
        for (name, step) in self.instances(&lineage)? {
            scope.address = outer.address.wrapping_add(offset).wrapping_add(step);
            if is_peripheral {
                self.names.bases.insert(name.to_lowercase(), scope.address);
            }
            scope.name = if is_peripheral { name } else { format!("{}.{name}", outer.name) };
            scope.name.truncate(scope.name.floor_char_boundary(MAX_NAME_BYTES));
            if is_register {
                let (bytes, fields) =
                    (scope.bits.div_ceil(8).clamp(1, MAX_REGISTER_BYTES), Arc::clone(&fields));
                let described =
                    Described { name: scope.name.clone(), bytes, only: scope.only, fields };
                self.count(node, outer.name.len() / ELEMENT_BYTES)?;
                let there = self.names.by_address.entry(scope.address).or_default();
                if there.len() < MAX_ALTERNATIVES {
                    there.reserve_exact(1);
                    there.push(described);
                }
            }
            members.iter().try_for_each(|&member| self.element(member, &scope))?;
        }
        Ok(())
    }

    fn fields(&mut self, register: &[Node<'a, 'a>]) -> Result<Vec<BitField>> {
        let mut fields = Vec::new();
        let listed = property(register, "fields").into_iter().flat_map(|fields| fields.children());
        for node in listed.filter(|node| node.has_tag_name("field")) {
            let lineage = self.lineage(node)?;
            let (low, high) =
                bit_range(&lineage)?.ok_or_else(|| fault(node, "a field has no bits"))?;
            let width = high.saturating_sub(low).min(63) as u32 + 1;
            for (name, step) in self.instances(&lineage)? {
                fields.push(BitField {
                    name,
                    shift: low.saturating_add(step).min(128) as u32,
                    width,
                });
            }
        }
        fields.sort_by_key(|field| field.shift);
        Ok(fields)
    }

    /// The element, what it is derived from, and so on.
    fn lineage(&mut self, node: Node<'a, 'a>) -> Result<Vec<Node<'a, 'a>>> {
        let mut lineage = vec![node];
        while let Some((&last, path)) =
            lineage.last().and_then(|last| Some((last, last.attribute("derivedFrom")?)))
        {
            let mut searched = 0;
            let mut step = |holder, name| {
                searched += tags_inside(holder);
                named(holder, name)
            };
            let follow = |start: Node<'a, 'a>| path.split('.').try_fold(start, &mut step);
            let base = last
                .ancestors()
                .skip(1)
                .chain([self.peripherals])
                .filter_map(follow)
                .find(|&base| base != last);
            self.visit(node, searched)?;
            let base = base.filter(|_| lineage.len() < MAX_DEPTH);
            lineage.push(base.ok_or_else(|| {
                fault(node, format!("derivedFrom={path:?} names nothing, or goes in a circle"))
            })?);
        }
        Ok(lineage)
    }

    fn visit(&mut self, node: Node<'_, '_>, tags: usize) -> Result<()> {
        self.tags += tags;
        if self.tags > MAX_TAGS {
            return Err(fault(node, format!("the limit is {MAX_TAGS} tags, with arrays unrolled")));
        }
        Ok(())
    }

    fn count(&mut self, node: Node<'_, '_>, elements: usize) -> Result<()> {
        self.elements = self.elements.saturating_add(elements);
        if self.elements > MAX_ELEMENTS {
            return Err(fault(node, format!("the limit is {MAX_ELEMENTS} registers and fields")));
        }
        Ok(())
    }

    /// Each name that an element stands for, with its distance from the first.
    fn instances(&mut self, lineage: &[Node<'a, 'a>]) -> Result<Vec<(String, u64)>> {
        let name =
            text(property(lineage, "name").ok_or_else(|| fault(lineage[0], "<name> is missing"))?);
        let name = &name[..name.floor_char_boundary(MAX_NAME_BYTES)];
        // What is derived from an array is no array, unless its name says so.
        let dim = number(lineage, "dim")?
            .filter(|_| name.contains("%s") || own(lineage[0], "dim").is_some());
        let indices = property(lineage, "dimIndex").map_or("", text);
        let count = dim.unwrap_or(1).max(1).try_into().unwrap_or(usize::MAX);
        self.count(lineage[0], count.saturating_mul(1 + name.len() / ELEMENT_BYTES))?;
        self.count(lineage[0], indices.len() / ELEMENT_BYTES)?;
        let Some(dim) = dim else { return Ok(vec![(name.into(), 0)]) };
        let increment = number(lineage, "dimIncrement")?.unwrap_or(0);
        let listed: Vec<_> = indices
            .split(',')
            .map(str::trim)
            .filter(|it| (1..=MAX_NAME_BYTES).contains(&it.len()))
            .collect();
        let index = |at: u64| match indices.split_once('-').map(|(first, _)| first.trim()) {
            Some(first) if let Ok(first) = first.parse::<u64>() => {
                first.saturating_add(at).to_string()
            }
            Some(first) if let &[letter] = first.as_bytes() => {
                char::from(letter.wrapping_add(at as u8)).into()
            }
            _ => listed.get(at as usize).map_or_else(|| at.to_string(), |&listed| listed.into()),
        };
        Ok((0..dim)
            .map(|at| (name.replacen("%s", &index(at), 1), at.wrapping_mul(increment)))
            .collect())
    }
}

/// The elements directly inside one, looking through the tags that only group them.
fn inside<'a>(node: Node<'a, 'a>) -> impl Iterator<Item = Node<'a, 'a>> {
    own(node, "registers").or_else(|| own(node, "fields")).unwrap_or(node).children()
}

fn tags_inside<'a>(node: Node<'a, 'a>) -> usize {
    inside(node).filter(Node::is_element).count()
}

fn named<'a>(node: Node<'a, 'a>, name: &str) -> Option<Node<'a, 'a>> {
    inside(node).find(|&child| own(child, "name").is_some_and(|own| text(own) == name))
}

/// The registers and clusters of an element: its own, and those that it inherits and does not replace.
fn members_of<'a>(lineage: &[Node<'a, 'a>]) -> Vec<Node<'a, 'a>> {
    let mut members = Vec::new();
    for (generation, &holder) in lineage.iter().enumerate() {
        let is_replaced = |member| {
            let name = own(member, "name").map_or("", text);
            lineage[..generation].iter().any(|&heir| named(heir, name).is_some())
        };
        let listed = inside(holder)
            .filter(|node| node.has_tag_name("register") || node.has_tag_name("cluster"));
        members.extend(listed.filter(|&member| !is_replaced(member)));
    }
    members
}

/// A field's lowest and highest bit, in any of the three ways to write them.
fn bit_range<'a>(lineage: &[Node<'a, 'a>]) -> Result<Option<(u64, u64)>> {
    for (at, &node) in lineage.iter().enumerate() {
        if let Some(low) = number(&[node], "bitOffset")? {
            let width = number(&lineage[at..], "bitWidth")?.unwrap_or(1);
            return Ok(Some((low, low.saturating_add(width.saturating_sub(1)))));
        } else if let Some(range) = number(&[node], "lsb")?.zip(number(&[node], "msb")?) {
            return Ok(Some(range));
        } else if let Some(range) = own(node, "bitRange") {
            let parse =
                |(high, low): (&str, &str)| low.trim().parse().ok().zip(high.trim().parse().ok());
            return Ok(text(range).trim_matches(['[', ']']).split_once(':').and_then(parse));
        }
    }
    Ok(None)
}
