//! `hvtrace devices`.

use anyhow::Result;
use hvtrace_analysis::Distribution;
use hvtrace_analysis::devices::{DeviceRow, PollingRow, RegisterRow, Report, Volume, analyse};
use hvtrace_model::{Topic, Trace};

use crate::render::{Page, Style, Table, Time, bytes, count, counted, share};
use crate::{Status, args};

/// Show each emulated device's hot registers, polling loops, interrupts and DMA
#[derive(clap::Args)]
#[command(after_help = "Examples:
  hvtrace devices vmm.hvt
  hvtrace devices qemu.log --device 'virtio*' --all
  hvtrace devices board.hvt --svd board.svd")]
pub struct Args {
    #[command(flatten)]
    reading: args::Reading,
    #[command(flatten)]
    devices: args::DeviceArgs,
}

pub fn run(args: Args) -> Result<Status> {
    let options = args.devices.options()?;
    let is_filtered = args.devices.is_filter() || !args.reading.filters.is_empty();
    args.reading.answer(
        |trace, selector| Ok(analyse(trace, &selector, &options)),
        |report, trace| match report.devices.is_empty() {
            true => nothing(trace, is_filtered),
            false => page(report, args.reading.report),
        },
    )
}

fn nothing(trace: &Trace, is_filtered: bool) -> Page {
    let text = match trace.how_to_enable(Topic::Devices) {
        Some(_) if is_filtered => "The filters select nothing that a device did.".into(),
        Some(how) => format!("No device did anything in the trace. To log what they do, {how}."),
        None => "The trace has no events of devices. They come from a VMM that uses \
                 hvtrace-device, from VirtualBox's tracer, or from QEMU's -trace. \
                 `hvtrace exits` groups a hypervisor's exits by address."
            .into(),
    };
    let mut page = Page::default();
    page.paragraph(Style::Plain, text);
    page
}

fn page(report: &Report, limits: args::Report) -> Page {
    let (mut page, time) = (Page::default(), Time::at(report.hz));
    let has_sources = report.devices.iter().any(|row| row.source != report.devices[0].source);
    let label = |row: &DeviceRow| match has_sources {
        true => format!("{} ({})", row.name, row.source),
        false => row.name.clone(),
    };
    let mut table = Table::new(["device", ">reads", ">writes", ">handling", ">interrupts", ">DMA"])
        .top(limits.rows(20));
    for row in &report.devices {
        let dma = row.dma_read.bytes.saturating_add(row.dma_write.bytes);
        let handling = timed(time, row.handling, |it| it.total);
        table.row([
            label(row),
            count(row.reads),
            count(row.writes),
            handling,
            count(row.interrupt_count()),
            bytes(dma),
        ]);
    }
    page.heading(format!(
        "{} in {}",
        counted(report.devices.len() as u64, "device"),
        time.spelled(report.duration)
    ));
    page.table(&table);

    let mut loops: Vec<_> = report
        .devices
        .iter()
        .flat_map(|device| device.polling.iter().map(move |row| (device, row)))
        .collect();
    loops.sort_by_key(|(_, row)| std::cmp::Reverse(row.accesses));
    let columns = ["device", "register", ">loops", ">accesses", ">time", "longest"];
    let mut table = Table::new(columns).top(limits.rows(10));
    for (device, row) in loops {
        let total = if device.late_times { "-".into() } else { time.duration(row.total) };
        table.row([
            label(device),
            place(&row.register),
            count(row.loops),
            count(row.accesses),
            total,
            longest(row, report),
        ]);
    }
    if !table.is_empty() {
        page.heading("Polling loops");
        page.table(&table);
    }

    let detailed = limits.rows(6);
    for row in report.devices.iter().take(detailed) {
        page.heading(label(row));
        registers(&mut page, row, time, limits);
        interrupts(&mut page, row, time, limits);
        let volumes = [
            ("DMA from guest memory", row.dma_read),
            ("DMA to guest memory", row.dma_write),
            ("String I/O", row.string_io),
        ];
        volumes.into_iter().for_each(|(title, it)| volume(&mut page, title, it));
    }
    if report.devices.len() > detailed {
        page.blank();
        page.styled(Style::Faint, "For the other devices, use --device NAME or --all.");
    }
    caveats(&mut page, report);
    page
}

fn timed(time: Time, durations: Distribution, figure: fn(Distribution) -> u64) -> String {
    if durations.count == 0 { "-".into() } else { time.duration(figure(durations)) }
}

fn place(row: &RegisterRow) -> String {
    let space = row.space.name();
    let place = match (row.address, &row.region, row.offset) {
        (Some(address), _, Some(offset)) if row.name.is_none() => {
            format!("{space} {address:#x} (+{offset:#x})")
        }
        (Some(address), ..) => format!("{space} {address:#x}"),
        (None, region, offset) => format!(
            "{space} region {} +{:#x}",
            region.as_deref().unwrap_or("?"),
            offset.unwrap_or(0)
        ),
    };
    row.name.as_ref().map_or(place.clone(), |name| format!("{place} {name}"))
}

fn longest(row: &PollingRow, report: &Report) -> String {
    let at = Time::at(report.hz).offset(row.longest_start.saturating_sub(report.first));
    let values = match (row.first_value, row.last_value) {
        (first, last) if first == last => format!("stays {first:#x}"),
        (first, last) => format!("{first:#x} → {last:#x}"),
    };
    let round = if row.period > 1 { format!(", {} a round", row.period) } else { String::new() };
    format!("{} at {at}{round}: {values}", count(row.longest_accesses))
}

fn registers(page: &mut Page, row: &DeviceRow, time: Time, limits: args::Report) {
    let accesses = row.reads + row.writes;
    let widths: Vec<_> = row
        .widths
        .iter()
        .map(|it| format!("{} B {}", it.bytes, share(it.count, accesses)))
        .collect();
    if !widths.is_empty() {
        page.paragraph(Style::Plain, format!("  Widths: {}", widths.join(", ")));
    }
    let is_timed = row.handling.count > 0;
    if is_timed {
        let [p50, p99, max] =
            [row.handling.p50, row.handling.p99, row.handling.max].map(|it| time.spelled(it));
        page.line(format!("  Handling an access: median {p50}, p99 {p99}, max {max}"));
    }
    let columns = ["register", ">reads", ">writes", ">share", "widths", ">handling", ">max"];
    let mut table = Table::new(&columns[..if is_timed { 7 } else { 5 }]).top(limits.rows(6));
    for register in &row.registers {
        let widths: Vec<_> = register.widths.iter().map(u32::to_string).collect();
        table.row([
            place(register),
            count(register.reads),
            count(register.writes),
            share(register.reads + register.writes, accesses),
            widths.join(","),
            time.duration(register.total),
            time.duration(register.max),
        ]);
    }
    if !table.is_empty() {
        page.table(&table);
    }
}

fn interrupts(page: &mut Page, row: &DeviceRow, time: Time, limits: args::Report) {
    let columns = ["interrupt", ">count", ">a second", ">to next access", ">p99", ">max"];
    let mut table = Table::new(columns).top(limits.rows(6));
    for it in &row.interrupts {
        let msi = || {
            format!("MSI {:#x} to {:#x}", it.msi_value.unwrap_or(0), it.msi_address.unwrap_or(0))
        };
        let rate = |rate: f64| {
            if rate < 99.95 { format!("{rate:.1}") } else { count(rate.round() as u64) }
        };
        table.row([
            it.line.map_or_else(msi, |line| format!("line {line}")),
            count(it.count),
            it.per_second.map_or("-".into(), rate),
            timed(time, it.to_next_access, |it| it.p50),
            timed(time, it.to_next_access, |it| it.p99),
            timed(time, it.to_next_access, |it| it.max),
        ]);
    }
    if !table.is_empty() {
        page.table(&table);
    }
}

fn volume(page: &mut Page, title: &str, volume: Volume) {
    if volume.transfers > 0 {
        let (total, transfers, largest) =
            (bytes(volume.bytes), counted(volume.transfers, "transfer"), bytes(volume.largest));
        let cut = if volume.cut_short > 0 {
            format!("; {} cut short in the trace", count(volume.cut_short))
        } else {
            String::new()
        };
        page.line(format!("  {title}: {total} in {transfers}, the largest {largest}{cut}"));
    }
}

fn caveats(page: &mut Page, report: &Report) {
    let off: Vec<_> =
        report.devices.iter().filter(|row| row.was_off).map(|row| row.name.as_str()).collect();
    let is_late = report.devices.iter().any(|row| row.late_times);
    let caveats = [
        (report.gaps > 0, format!("Events were lost in {}, so counts may be too low.", counted(report.gaps, "place"))),
        (!off.is_empty(), format!("Switched off for part of the trace, so counts and rates may be too low: {}.", off.join(", "))),
        (is_late, "The trace's times say when events were saved, not when they happened, so it shows no latencies.".into()),
        (report.beyond_limit > 0, format!("There are too many registers or interrupts to list: {} in no row.", counted(report.beyond_limit, "event"))),
        (report.hz.is_none(), "Times are in ticks: the trace has no clock rate.".into()),
    ];
    for (index, (_, text)) in caveats.iter().filter(|(applies, _)| *applies).enumerate() {
        if index == 0 {
            page.heading("Good to know");
        }
        page.paragraph(Style::Plain, format!("  {text}"));
    }
}
