//! A profile in the terminal.

use hvtrace_analysis::profile::{Basis, FrameKind, Profile, Tree};

use crate::args::Report;
use crate::render::{Page, Style, Table, Time, count, counted, share, shorten};

/// Deeper calls are indented no further, and show their depth instead.
const DEEPEST_INDENT: usize = 40;

fn headline(profile: &Profile) -> Page {
    let mut parts = vec![counted(
        profile.samples,
        if profile.basis == Basis::Exits { "exit" } else { "sample" },
    )];
    parts.extend(
        profile.period.map(|it| format!("one every {}", Time::at(profile.hz).spelled(it.ticks))),
    );
    for (number, what) in [(profile.idle, "idle"), (profile.unknown, "missed")] {
        parts.extend((number > 0).then(|| format!("{} more {what}", count(number))));
    }
    let mut page = Page::default();
    page.styled(Style::Strong, parts.join(", "));
    page
}

fn unit(profile: &Profile) -> &'static str {
    if profile.basis == Basis::Exits { ">exits" } else { ">samples" }
}

pub fn top(tree: &Tree<'_>, limits: Report) -> Page {
    let (mut page, whole) = (headline(tree.profile), tree.profile.total);
    let mut vms = Table::new([">share", unit(tree.profile), "VM"]).top(limits.rows(10));
    for node in tree.nodes.iter().filter(|node| node.depth == 0) {
        vms.row([&share(node.total, whole), &count(node.total), &tree.function(node).name]);
    }
    let mut functions =
        Table::new([">self", ">total", unit(tree.profile), "VM", "Function"]).top(limits.rows(20));
    for row in tree.functions() {
        if matches!(row.kind, FrameKind::Function | FrameKind::Address) {
            let (vm, name) = (shorten(row.vm.unwrap_or_default(), 20), shorten(row.name, 100));
            functions.row([
                share(row.own, whole),
                share(row.total, whole),
                count(row.own),
                vm.into(),
                name.into(),
            ]);
        }
    }
    for (heading, table) in [("VMs", vms), ("Functions", functions)] {
        if !table.is_empty() {
            page.heading(heading);
            page.table(&table);
        }
    }
    page
}

pub fn tree(tree: &Tree<'_>, limits: Report) -> Page {
    let (mut page, whole) = (headline(tree.profile), tree.profile.total);
    // The heaviest nodes. A caller is never lighter than its callee, and comes before it.
    let mut shown: Vec<_> = (0..tree.nodes.len()).collect();
    shown.sort_by_key(|&index| std::cmp::Reverse(tree.nodes[index].total));
    shown.truncate(limits.rows(60));
    shown.sort_unstable();
    let mut table = Table::new([">total", ">self", unit(tree.profile), "Calls"]);
    for node in shown.iter().map(|&index| &tree.nodes[index]) {
        let indent = " ".repeat(node.depth.min(DEEPEST_INDENT));
        let depth =
            if node.depth > DEEPEST_INDENT { format!("({}) ", node.depth) } else { String::new() };
        let name = format!("{indent}{depth}{}", shorten(&tree.function(node).name, 100));
        table.row([share(node.total, whole), share(node.own, whole), count(node.total), name]);
    }
    page.blank();
    page.table(&table);
    if let hidden @ 1.. = (tree.nodes.len() - shown.len()) as u64 {
        page.line(format!("  {} not shown; --all shows them", counted(hidden, "lighter call")));
    }
    page
}
