//! Gives `svd-parser` a file's peripherals, once the file is known not to exhaust stack or memory.

use roxmltree::{Document, Node};
use svd_parser::svd::{Field, Peripheral, RegisterCluster, RegisterProperties};
use svd_parser::{Config, Parse, SVDErrorAt, ValidateLevel};

use super::{MAX_DEPTH, MAX_ELEMENTS, Result, SvdError};

/// The XML parser recurses.
const MAX_NESTING: usize = 2 * MAX_DEPTH;

/// What is read of a device. A vendor's file that breaks the schema elsewhere still serves.
pub(super) struct Device {
    pub defaults: RegisterProperties,
    pub peripherals: Vec<Peripheral>,
}

pub(super) fn parse(text: &str) -> Result<Device> {
    // A prompt or a title may stand above it.
    let above = text.split_inclusive('\n').take_while(|line| !line.trim_start().starts_with('<'));
    let above: Vec<_> = above.map(str::len).collect();
    let xml = text[above.iter().sum()..].trim_start();
    if xml.is_empty() {
        return Err(SvdError("it is not XML: no line starts with `<`".into()));
    }
    parse_xml(xml).map_err(|SvdError(cause)| match above.len() {
        0 => SvdError(cause),
        lines => {
            SvdError(format!("{cause}; lines count from line {}, where the XML starts", lines + 1))
        }
    })
}

fn parse_xml(xml: &str) -> Result<Device> {
    if nesting(xml) > MAX_NESTING {
        return Err(SvdError(format!("its elements nest over {MAX_NESTING} deep")));
    }
    let document =
        Document::parse(xml).map_err(|cause| SvdError(format!("it is not XML: {cause}")))?;
    let device = document.root_element();
    let Some(list) = device.children().find(|node| node.has_tag_name("peripherals")) else {
        return Err(SvdError("it has no <peripherals>, so it is no SVD file".into()));
    };
    check_index_ranges(list)?;

    let config = Config::default().validate_level(ValidateLevel::Disabled).ignore_enums(true);
    let defaults = RegisterProperties::parse(&device, &config);
    let mut peripherals = Vec::new();
    for node in list.children().filter(|node| node.has_tag_name("peripheral")) {
        let peripheral = Peripheral::parse(&node, &config);
        peripherals.push(peripheral.map_err(|cause| locate(node, &cause, &config))?);
    }
    Ok(Device { defaults: defaults.map_err(|cause| fault(device, cause))?, peripherals })
}

/// The library does not tell where its error is, so this finds the innermost element that has it.
fn locate(peripheral: Node<'_, '_>, cause: &SVDErrorAt, config: &Config) -> SvdError {
    let inner = peripheral.descendants().rfind(|node| {
        let error = match node.tag_name().name() {
            "register" | "cluster" => RegisterCluster::parse(node, config).err(),
            "field" => Field::parse(node, config).err(),
            _ => None,
        };
        error.as_ref() == Some(cause)
    });
    fault(inner.unwrap_or(peripheral), cause)
}

fn fault(node: Node<'_, '_>, cause: impl std::fmt::Display) -> SvdError {
    let line = node.document().text_pos_at(node.range().start).row;
    SvdError(format!("line {line}: in <{}>: {cause}", node.tag_name().name()))
}

/// The library writes out every index of a range such as `0-4000000000`.
fn check_index_ranges(peripherals: Node<'_, '_>) -> Result<()> {
    let mut indices = 0;
    for node in peripherals.descendants().filter(|node| node.has_tag_name("dimIndex")) {
        if let Some((first, last)) = node.text().and_then(|text| text.split_once('-'))
            && let (Ok(first), Ok(last)) = (first.parse::<u32>(), last.parse::<u32>())
        {
            indices += u64::from(last.saturating_sub(first));
        }
        if indices > MAX_ELEMENTS as u64 {
            return Err(fault(node, format!("the limit is {MAX_ELEMENTS} registers and fields")));
        }
    }
    Ok(())
}

/// No less than the depth of the deepest element.
fn nesting(xml: &str) -> usize {
    const NO_ELEMENTS: [(&str, &str); 3] = [("!--", "-->"), ("![CDATA[", "]]>"), ("?", "?>")];
    let mut depth: usize = 0;
    let mut deepest = 0;
    let mut rest = xml;
    while let Some((_, tag)) = rest.split_once('<') {
        if let Some((_, closer)) = NO_ELEMENTS.iter().find(|(opener, _)| tag.starts_with(opener)) {
            rest = tag.split_once(closer).map_or("", |(_, after)| after);
            continue;
        }
        let (inside, after) = tag.split_at(tag_length(tag));
        rest = after;
        if inside.starts_with('/') {
            depth = depth.saturating_sub(1);
        } else if !inside.ends_with('/') {
            depth += 1;
        }
        deepest = deepest.max(depth);
    }
    deepest
}

/// The place of the first `>` that is outside quotes.
fn tag_length(tag: &str) -> usize {
    let mut open_quote = None;
    for (place, character) in tag.char_indices() {
        match (open_quote, character) {
            (None, '>') => return place,
            (None, '"' | '\'') => open_quote = Some(character),
            (Some(quote), _) if quote == character => open_quote = None,
            _ => {}
        }
    }
    tag.len()
}
