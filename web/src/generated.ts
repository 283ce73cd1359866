// What the server sends. Times are ticks, and moments count from the trace's first event.
// Generated from the Rust types by `HVTRACE_OVERWRITE=1 cargo test -p hvtrace-view typescript`.

export type Bar = {
/**
 * The least duration that it counts, and the least of the next bar.
 */
low: number, high: number, start: number, end: number, duration: number, lane: number | null, task: number | null,
/**
 * How many there were.
 */
count: number, };

/**
 * The time that one task lost to one cause.
 */
export type Blame = { task: Party, cause: Cause,
/**
 * The delay in which it lost most to that cause.
 */
worst: { start: number, end: number, } | null, };

export type Cause = { kind: CauseKind,
/**
 * It lies inside a guest's own kernel.
 */
in_guest: boolean,
/**
 * The exit's reason, the device or the interrupt, say.
 */
name: string,
/**
 * The task that ran, exited or slept.
 */
task: Party | null,
/**
 * The tasks that were waited for on the way to this cause, nearest first.
 */
via: Array<Party>, ticks: number, text: string, };

export type CauseKind = "vcpu" | "thread" | "hypervisor" | "exit" | "user_space" | "device" | "polling" | "irq" | "switch" | "idle" | "idle_exit" | "blocked" | "offline" | "throttled" | "paused" | "disk" | "memory" | "kernel_wait" | "unknown";

/**
 * Something that the trace cannot tell.
 */
export type Caveat = { kind: string, text: string, };

/**
 * The low two bits of a key in a layer of [`Kind::Conditions`].
 */
export type Condition = "throttled" | "paused" | "waiting_for_page" | "reclaiming";

export type CpuTime = { cpu: number, guest: number, hypervisor: number, host: number, idle: number, unknown: number, switches: number, };

export type Delay = { kind: DelayKind, task: Party, start: number, end: number,
/**
 * Less than `end - start` for an exit that left its CPU.
 */
duration: number, cpu: number | null, alarm: boolean, text: string,
/**
 * The greatest first.
 */
causes: Array<Cause>, };

export type DelayKind = "wake_latency" | "preempted" | "blocked_in_host" | "interrupt_latency" | "long_exit" | "message_round_trip" | "lock_wait" | "io_latency" | "page_wait" | "paused" | "timer_latency";

/**
 * All delays of one kind.
 */
export type DelayTotals = { kind: DelayKind, count: number, p50: number, p99: number, max: number, alarms: number, };

export type EventPage = { rows: Array<EventRow>,
/**
 * Whether more may follow, in the direction that was read.
 */
more: boolean,
/**
 * Why a filter selects nothing, and what the trace has instead.
 */
hints: Array<string>, };

export type EventRow = { time: number, cpu: number, name: string, fields: Array<[string, string]>,
/**
 * It is no event, but says that some are missing.
 */
gap?: boolean, };

/**
 * All that an exported page knows.
 */
export type Export = { title: string,
/**
 * The part of the trace that it holds.
 */
from: number, until: number, layout: Layout, overview: Overview, heat: Heat, gaps: Gaps, profile: Flames, boot: Waterfall | null,
/**
 * The first has every layer, over the whole part.
 */
tiles: Array<ExportedTile>,
/**
 * In order of time, and without overlap.
 */
events: Array<ExportedEvents>, };

/**
 * All the events of one range.
 */
export type ExportedEvents = { from: number, until: number, rows: Array<EventRow>, };

/**
 * Some layers over one range.
 */
export type ExportedTile = { from: number, until: number, shift: number,
/**
 * By layer.
 */
slices: { [key in number]: Slice }, };

export type Finding = { blame: Blame, text: string, advice: string | null, };

export type Findings = { duration: number,
/**
 * The least delay that is an alarm.
 */
threshold: number | null, verdict: Verdict,
/**
 * The first line is the verdict. The others give its cause or its limits.
 */
headline: Array<string>,
/**
 * The alarms, folded by VM and cause.
 */
findings: Array<Finding>, delays: Array<Delay>, ranking: Array<Blame>, patterns: Array<Pattern>, kinds: Array<DelayTotals>, blind_spots: Array<string>, caveats: Array<Caveat>, };

export type Flames = {
/**
 * The trace has no samples, so guest exits are counted in their place.
 */
counts_exits: boolean,
/**
 * Those that found a guest at work.
 */
samples: number, idle: number, unknown: number, total: number,
/**
 * Those whose address has no symbol.
 */
unnamed: number,
/**
 * Each is followed by those that it calls.
 */
frames: Array<Frame>, };

export type Frame = { name: string, is_vm: boolean, depth: number, own: number, total: number, };

export type Gap = { track: number, start: number, end: number,
/**
 * `null` if the trace does not say, as when events were switched off.
 */
lost: number | null, };

/**
 * The gaps that touch a range.
 */
export type Gaps = { count: number,
/**
 * Their time within the range, summed over the CPUs.
 */
ticks: number,
/**
 * The longest first.
 */
longest: Array<Gap>, };

export type Group = { kind: GroupKind, label: string, vm: number | null, tracks: Array<number>, };

export type GroupKind = "cpus" | "vm" | "guest" | "disks" | "devices" | "counters" | "process" | "threads";

/**
 * The exits, calls or interrupts of one name.
 */
export type Handled = { name: string, count: number,
/**
 * For exits, in the hypervisor. `null` if the trace does not time them.
 */
times: Times | null,
/**
 * The further time that exits spent in the VMM.
 */
in_vmm: number, };

export type Heat = {
/**
 * Where the first column starts, and how wide each is.
 */
from: number, width: number,
/**
 * How much each VM waited for a CPU. In a trace with no VM, each process.
 */
waiting: HeatRows,
/**
 * How much each CPU worked.
 */
busy: HeatRows, };

export type HeatCell = { share: number,
/**
 * The longest wait that touches the cell.
 */
longest: Wait | null, };

export type HeatRow = { label: string,
/**
 * The CPU's track, or the first of the VM's.
 */
track: number,
/**
 * A share of the time, from 0 to 1. For a VM, the mean of its vCPUs.
 */
share: number, cells: Array<HeatCell>, };

export type HeatRows = {
/**
 * The hottest first.
 */
rows: Array<HeatRow>,
/**
 * How many cooler ones there are.
 */
left_out: number, };

/**
 * Rows that are drawn as one: a task has more than one if it was anonymous for a while.
 */
export type Layer = { kind: LayerKind, count: number,
/**
 * The longest span, or a counter's greatest value.
 */
peak: number, };

/**
 * What a row shows, which says how to read its keys. A name is an index in the layout's `names`.
 */
export type LayerKind = "holders" | "states" | "exits" | "links" | "sent" | "conditions" | "counter" | "interrupts" | "requests" | "idle_states" | "calls" | "marks" | "accesses" | "signals" | "transfers" | "gaps";

export type Layout = { format: string, hz: number | null, duration: number, events: number, lost: number, gaps: number,
/**
 * Whether there are markers to show as a waterfall.
 */
checkpoints: boolean,
/**
 * Whether a profiler has logged samples.
 */
samples: boolean,
/**
 * Those that any task was in.
 */
conditions: Array<Condition>,
/**
 * In the order in which they are shown.
 */
groups: Array<Group>,
/**
 * The first are the lanes, in order.
 */
tracks: Array<Track>, layers: Array<Layer>,
/**
 * For each task, its track, or [`IDLE`] or [`UNIDENTIFIED`].
 */
tasks: Array<number>, names: Array<string>,
/**
 * What was found wrong with the files.
 */
warnings: Array<string>, };

/**
 * The longest of some things.
 */
export type Moment = { start: number, end: number, duration: number, lane: number | null, task: number | null,
/**
 * How many there were.
 */
count: number, };

export type Moments = { histograms: Partial<Record<DelayKind, Bar[]>>,
/**
 * By their time in the hypervisor.
 */
exits: { [key in string]: Moment }, exits_in_vmm: { [key in string]: Moment }, calls: { [key in string]: Moment }, interrupts: { [key in string]: Moment }, virtual_interrupts: { [key in string]: Moment },
/**
 * The longest wait for a CPU of each task that has one.
 */
waits: Array<Moment>, };

/**
 * The reports that the first pane shows.
 */
export type Overview = { summary: Statistics, why: Findings, moments: Moments, };

/**
 * A task that a finding names.
 */
export type Party = { label: string, track: number | null, };

export type Pattern = { kind: string, alarm: boolean,
/**
 * The task that suffers.
 */
task: Party | null,
/**
 * The task, interrupt or exit to blame.
 */
culprit: string | null, cpu: number | null, text: string,
/**
 * When a storm raged.
 */
storm: { start: number, end: number, } | null,
/**
 * For the other patterns, the worst delay.
 */
worst: { start: number, end: number, } | null, };

/**
 * How far the first pass has come.
 */
export type Progress = { title: string, events: number, indexed: boolean, };

/**
 * Flat lists of numbers. Starts count from the start of the range, and may lie before it.
 */
export type Slice = {
/**
 * Start, length and key of each span that can be told from its neighbours.
 */
spans: Array<number>,
/**
 * For each run of others: start, length, count and busy ticks; its peak, as a span; then the
 * number of its shares, and the key and ticks of each.
 */
bins: Array<number>,
/**
 * There are too many arrows to send any.
 */
crowded?: boolean, };

export type Statistics = { duration: number, events: number, lost: number, gaps: number,
/**
 * The physical ones.
 */
cpus: Array<CpuTime>,
/**
 * Every vCPU, and the other tasks that ran or wanted to.
 */
tasks: Array<TaskTime>,
/**
 * These four come with the greatest total first.
 */
exits: Array<Handled>, calls: Array<Handled>, interrupts: Array<Handled>, virtual_interrupts: Array<Handled>, caveats: Array<Caveat>, };

export type Step = { stage: string, cpu: number, name: string, time: number,
/**
 * Since the first step.
 */
elapsed: number,
/**
 * Since the step before.
 */
took: number, };

export type Task = { kind: TaskKind, vm: number | null, vcpu: number, tid: number | null,
/**
 * Its first mention, which tells it from an earlier task with its ids.
 */
since: number,
/**
 * Roughly how long it ran, to put the busiest first.
 */
running: number, };

export type TaskKind = "vcpu" | "thread" | "hypervisor" | "idle";

export type TaskTime = { task: Party, is_vcpu: boolean, running: number, runnable: number, blocked: number, offline: number, unknown: number, wake_latency: Times | null, };

/**
 * How long some things took.
 */
export type Times = { total: number, p50: number, p99: number, max: number, };

export type Track = {
/**
 * Within its group.
 */
name: string,
/**
 * In a sentence, as the analyses call it.
 */
label: string, layers: Array<number>, cpu: number | null,
/**
 * For a guest's CPU, the track of the host's task that it is.
 */
host_vcpu: number | null, task: Task | null, };

export type Verdict = "alarm" | "no_alarm" | "cannot_tell";

export type Wait = { track: number, start: number, end: number, };

export type Waterfall = {
/**
 * From the trace's first step to its last.
 */
duration: number,
/**
 * Checkpoints that the log or the report had no room for.
 */
missing: number, steps: Array<Step>, };
