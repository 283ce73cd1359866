//! Unfolds arrays, clusters and `derivedFrom` into a list of registers.
//!
//! `svd-parser` can do this too, but it has no limit on size, and overflows the stack on a circle
//! of derivations.

use std::sync::Arc;

use svd_parser::svd::{
    Access, DeriveFrom, DimElement, Field, MaybeArray, Peripheral, RegisterCluster,
    RegisterProperties,
};

use super::xml::Device;
use super::{
    BitField, Described, MAX_DEPTH, MAX_ELEMENTS, MAX_REGISTER_BYTES, RegisterNames, Result,
    SvdError,
};

/// A name counts as one more element for so many bytes.
const ELEMENT_BYTES: usize = 32;
const MAX_NAME_BYTES: usize = 256;
/// Further registers at one address are left out, since each access would try them all.
const MAX_ALTERNATIVES: usize = 16;
/// Names compared in following `derivedFrom`, which each instance of an array does anew.
const MAX_COMPARISONS: usize = 1 << 25;

pub(super) fn add_registers(device: &Device, names: &mut RegisterNames) -> Result<()> {
    let mut walk = Walk { peripherals: &device.peripherals, names, elements: 0, comparisons: 0 };
    let top = Scope { name: None, address: 0, properties: device.defaults, depth: 0 };
    for peripheral in &device.peripherals {
        walk.add(Element::of_peripheral(peripheral), &top)?;
    }
    Ok(())
}

/// A peripheral, a cluster or a register.
#[derive(Clone, Copy)]
struct Element<'a> {
    name: &'a str,
    derived_from: Option<&'a str>,
    array: Option<&'a DimElement>,
    offset: u64,
    properties: RegisterProperties,
    members: &'a [RegisterCluster],
    /// The list that it is in, where a short `derivedFrom` is looked up.
    siblings: &'a [RegisterCluster],
    is_register: bool,
    fields: Option<&'a [Field]>,
}

impl<'a> Element<'a> {
    fn of_peripheral(peripheral: &'a Peripheral) -> Self {
        Self {
            name: &peripheral.name,
            derived_from: peripheral.derived_from.as_deref(),
            array: array_of(peripheral),
            offset: peripheral.base_address,
            properties: peripheral.default_register_properties,
            members: peripheral.registers.as_deref().unwrap_or_default(),
            siblings: &[],
            is_register: false,
            fields: None,
        }
    }

    fn of_member(member: &'a RegisterCluster, siblings: &'a [RegisterCluster]) -> Self {
        match member {
            RegisterCluster::Cluster(cluster) => Self {
                name: &cluster.name,
                derived_from: cluster.derived_from.as_deref(),
                array: array_of(cluster),
                offset: cluster.address_offset.into(),
                properties: cluster.default_register_properties,
                members: &cluster.children,
                siblings,
                is_register: false,
                fields: None,
            },
            RegisterCluster::Register(register) => Self {
                name: &register.name,
                derived_from: register.derived_from.as_deref(),
                array: array_of(register),
                offset: register.address_offset.into(),
                properties: register.properties,
                members: &[],
                siblings,
                is_register: true,
                fields: register.fields.as_deref(),
            },
        }
    }
}

fn array_of<T>(element: &MaybeArray<T>) -> Option<&DimElement> {
    match element {
        MaybeArray::Single(_) => None,
        MaybeArray::Array(_, array) => Some(array),
    }
}

/// What an element hands down to those inside it.
struct Scope {
    /// `None` outside the peripherals.
    name: Option<String>,
    address: u64,
    properties: RegisterProperties,
    depth: usize,
}

struct Walk<'a, 'n> {
    peripherals: &'a [Peripheral],
    names: &'n mut RegisterNames,
    elements: usize,
    comparisons: usize,
}

impl<'a> Walk<'a, '_> {
    fn add(&mut self, element: Element<'a>, outer: &Scope) -> Result<()> {
        if outer.depth == MAX_DEPTH {
            return Err(fault(element.name, "a cluster is derived from one that holds it"));
        }
        let lineage = self.lineage(element)?;
        let mut properties = outer.properties;
        for ancestor in lineage.iter().rev() {
            properties = ancestor.properties.derive_from(&properties);
        }
        let fields = self.fields(lineage.iter().find_map(|it| it.fields).unwrap_or_default())?;
        let members = self.members(&lineage)?;
        // What is derived from an array is no array, unless its name says so.
        let array = lineage.iter().find_map(|it| it.array).filter(|_| element.name.contains("%s"));

        for (name, step) in self.instances(element.name, array)? {
            let address = outer.address.wrapping_add(element.offset).wrapping_add(step);
            let name = match &outer.name {
                Some(outer) => shortened(&format!("{outer}.{name}")).to_owned(),
                None => {
                    self.names.bases.insert(name.to_lowercase(), address);
                    name
                }
            };
            self.count(element.name, name.len() / ELEMENT_BYTES)?;
            if element.is_register {
                self.add_register(name, address, &properties, &fields);
                continue;
            }
            let scope = Scope { name: Some(name), address, properties, depth: outer.depth + 1 };
            for &member in &members {
                self.add(member, &scope)?;
            }
        }
        Ok(())
    }

    fn add_register(
        &mut self,
        name: String,
        address: u64,
        properties: &RegisterProperties,
        fields: &Arc<[BitField]>,
    ) {
        let bytes = u64::from(properties.size.unwrap_or(32).div_ceil(8));
        let only = match properties.access {
            Some(Access::ReadOnly) => Some(false),
            Some(Access::WriteOnly | Access::WriteOnce) => Some(true),
            _ => None,
        };
        let alternatives = self.names.by_address.entry(address).or_default();
        if alternatives.len() < MAX_ALTERNATIVES {
            let bytes = bytes.clamp(1, MAX_REGISTER_BYTES);
            alternatives.reserve_exact(1);
            alternatives.push(Described { name, bytes, only, fields: Arc::clone(fields) });
        }
    }

    fn fields(&mut self, listed: &[Field]) -> Result<Arc<[BitField]>> {
        let mut fields = Vec::new();
        for field in listed {
            let width = field.bit_range.width.clamp(1, 64);
            for (name, step) in self.instances(&field.name, array_of(field))? {
                let shift = (u64::from(field.bit_range.offset) + step).min(128) as u32;
                fields.push(BitField { name, shift, width });
            }
        }
        fields.sort_by_key(|field| field.shift);
        Ok(fields.into())
    }

    /// An element's own members, and those that it inherits and does not replace.
    fn members(&mut self, lineage: &[Element<'a>]) -> Result<Vec<Element<'a>>> {
        let mut members: Vec<Element<'a>> = Vec::new();
        for ancestor in lineage {
            let of_heirs = members.len();
            self.compare(ancestor.name, ancestor.members.len() * (of_heirs + 1))?;
            for member in ancestor.members {
                let member = Element::of_member(member, ancestor.members);
                if members[..of_heirs].iter().all(|heirs| heirs.name != member.name) {
                    members.push(member);
                }
            }
        }
        Ok(members)
    }

    /// The element, what it is derived from, and so on.
    fn lineage(&mut self, element: Element<'a>) -> Result<Vec<Element<'a>>> {
        let mut lineage = vec![element];
        let mut last = element;
        while let Some(path) = last.derived_from {
            let base = self.base_of(last, path)?.filter(|_| lineage.len() < MAX_DEPTH);
            let cause = || format!("derivedFrom={path:?} names nothing, or goes in a circle");
            last = base.ok_or_else(|| fault(element.name, &cause()))?;
            lineage.push(last);
        }
        Ok(lineage)
    }

    /// A path such as `UART0.CTRL` starts among the heir's siblings, or else at a peripheral.
    fn base_of(&mut self, heir: Element<'a>, path: &str) -> Result<Option<Element<'a>>> {
        let mut steps = path.split('.');
        let first = steps.next().unwrap_or_default();
        self.compare(heir.name, self.peripherals.len() + path.len())?;
        let peripheral = self.peripherals.iter().find(|peripheral| peripheral.name == first);
        let mut found =
            self.member(heir.siblings, first)?.or(peripheral.map(Element::of_peripheral));
        for step in steps {
            let Some(holder) = found else { break };
            found = self.member(holder.members, step)?;
        }
        Ok(found)
    }

    fn member(&mut self, list: &'a [RegisterCluster], name: &str) -> Result<Option<Element<'a>>> {
        self.compare(name, list.len())?;
        Ok(list.iter().map(|member| Element::of_member(member, list)).find(|it| it.name == name))
    }

    /// Each name that an element stands for, with its distance from the first.
    fn instances(&mut self, name: &str, array: Option<&DimElement>) -> Result<Vec<(String, u64)>> {
        let name = shortened(name.trim());
        let count = array.map_or(1, |array| array.dim.max(1) as usize);
        self.count(name, count.saturating_mul(1 + name.len() / ELEMENT_BYTES))?;
        let Some(array) = array else { return Ok(vec![(name.to_owned(), 0)]) };

        let mut instances = Vec::new();
        for (position, index) in (0..).zip(array.indexes()) {
            self.count(name, index.len() / ELEMENT_BYTES)?;
            let step = position * u64::from(array.dim_increment);
            instances.push((name.replacen("%s", shortened(index.trim()), 1), step));
        }
        Ok(instances)
    }

    fn count(&mut self, name: &str, elements: usize) -> Result<()> {
        self.elements = self.elements.saturating_add(elements);
        if self.elements > MAX_ELEMENTS {
            return Err(fault(name, &format!("the limit is {MAX_ELEMENTS} registers and fields")));
        }
        Ok(())
    }

    fn compare(&mut self, name: &str, comparisons: usize) -> Result<()> {
        self.comparisons = self.comparisons.saturating_add(comparisons);
        if self.comparisons > MAX_COMPARISONS {
            let cause = format!("the limit is {MAX_COMPARISONS} steps to follow derivedFrom");
            return Err(fault(name, &cause));
        }
        Ok(())
    }
}

fn shortened(name: &str) -> &str {
    &name[..name.floor_char_boundary(MAX_NAME_BYTES)]
}

fn fault(name: &str, cause: &str) -> SvdError {
    SvdError(format!("{}: {cause}", shortened(name)))
}
