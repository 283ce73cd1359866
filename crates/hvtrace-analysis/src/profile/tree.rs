//! Stacks merged by function name, and the views that are plain text or tables.

use std::cmp::Reverse;
use std::io::{self, Write};

use foldhash::HashMap;
use serde::Serialize;

use super::{FrameKind, Function, Profile};

/// One function at the end of one chain of callers.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Node {
    /// Index in [`Profile::functions`].
    pub function: usize,
    /// 0 for a VM.
    pub depth: usize,
    /// The samples that end here.
    pub own: u64,
    /// Those, and the samples of all that it calls.
    pub total: u64,
}

/// A profile's call tree.
#[derive(Clone, Debug)]
pub struct Tree<'a> {
    /// Where it comes from.
    pub profile: &'a Profile,
    /// Each node is followed by its callees, heaviest first.
    pub nodes: Vec<Node>,
}

/// A function, whoever calls it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[allow(missing_docs)]
pub struct FunctionRow<'a> {
    pub name: &'a str,
    pub kind: FrameKind,
    pub vm: Option<&'a str>,
    #[serde(rename = "self")]
    pub own: u64,
    /// The samples that have it anywhere in their stack, each counted once.
    pub total: u64,
}

impl Profile {
    /// Merges the stacks.
    pub fn tree(&self) -> Tree<'_> {
        // Each node with its parent, which comes before it. The first is the root.
        let mut nodes = vec![(0, Node { function: 0, depth: 0, own: 0, total: 0 })];
        let mut by_caller = HashMap::<(u32, u32), u32>::default();
        let mut descend = |nodes: &mut Vec<(usize, Node)>, from: usize, location: u32| {
            self.locations[location as usize].lines.iter().fold(from, |parent, line| {
                *by_caller.entry((parent as u32, line.function as u32)).or_insert_with(|| {
                    let depth = if parent == 0 { 0 } else { nodes[parent].1.depth + 1 };
                    nodes.push((parent, Node { function: line.function, depth, own: 0, total: 0 }));
                    nodes.len() as u32 - 1
                }) as usize
            })
        };
        for family in &self.families {
            let caller = family.callers.iter().fold(0, |at, &next| descend(&mut nodes, at, next));
            for &(leaf, count) in &family.leaves {
                let leaf = descend(&mut nodes, caller, leaf);
                nodes[leaf].1.own += count;
            }
        }
        let mut callees = vec![Vec::new(); nodes.len()];
        for index in (1..nodes.len()).rev() {
            nodes[index].1.total += nodes[index].1.own;
            let (parent, node) = nodes[index];
            nodes[parent].1.total += node.total;
            callees[parent].push(index);
        }

        let (mut ordered, mut pending) = (Vec::with_capacity(nodes.len()), vec![0]);
        while let Some(index) = pending.pop() {
            ordered.extend((index != 0).then_some(nodes[index].1));
            let rank = |node: Node| (node.total, Reverse(&self.functions[node.function].name));
            callees[index].sort_by_key(|&callee| rank(nodes[callee].1));
            pending.append(&mut callees[index]);
        }
        Tree { profile: self, nodes: ordered }
    }
}

impl<'a> Tree<'a> {
    /// What a node stands for.
    pub fn function(&self, node: &Node) -> &'a Function {
        &self.profile.functions[node.function]
    }

    /// Every function, by its own samples and then by its total.
    pub fn functions(&self) -> Vec<FunctionRow<'a>> {
        let all = &self.profile.functions;
        let row = |function: &'a Function| {
            let vm = function.vm.map(|vm| all[vm].name.as_str());
            FunctionRow { name: &function.name, kind: function.kind, vm, own: 0, total: 0 }
        };
        let mut rows: Vec<_> = all.iter().map(row).collect();
        let (mut path, mut on_path) = (Vec::<usize>::new(), vec![0u32; all.len()]);
        for node in &self.nodes {
            path.drain(node.depth..).for_each(|function| on_path[function] -= 1);
            rows[node.function].own += node.own;
            if on_path[node.function] == 0 {
                rows[node.function].total += node.total;
            }
            on_path[node.function] += 1;
            path.push(node.function);
        }
        rows.sort_by_key(|row| (Reverse(row.own), Reverse(row.total), row.vm, row.name));
        rows
    }

    /// Writes a line for each stack, `outer;inner COUNT`, as flame graph tools read them.
    pub fn write_folded(&self, out: &mut impl Write) -> io::Result<()> {
        let harmless = |c: char| match c {
            ';' => ':',
            c if is_unprintable(c) => '?',
            c => c,
        };
        let names = self.profile.functions.iter().map(|it| it.name.chars().map(harmless).collect());
        let names: Vec<String> = names.collect();
        let (mut line, mut ends) = (String::new(), Vec::new());
        for node in &self.nodes {
            ends.truncate(node.depth);
            line.truncate(ends.last().copied().unwrap_or(0));
            if node.depth > 0 {
                line.push(';');
            }
            line.push_str(&names[node.function]);
            ends.push(line.len());
            if node.own > 0 {
                writeln!(out, "{line} {}", node.own)?;
            }
        }
        Ok(())
    }
}

/// Controls, marks that reorder text, and what XML forbids.
pub(super) fn is_unprintable(c: char) -> bool {
    c.is_control()
        || matches!(c, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}' | '\u{fffe}' | '\u{ffff}')
}
