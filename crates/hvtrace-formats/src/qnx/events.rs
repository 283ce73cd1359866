//! What QNX calls its events, and what their words hold. `layout` explains the notation.

use std::collections::BTreeMap;

use super::id;
use crate::x86::numbered;

/// The names that differ between releases.
pub(super) struct Names {
    pub calls: BTreeMap<u64, String>,
    pub states: BTreeMap<u64, String>,
}

/// An event's class and name, as traceprinter shows them, and its layout.
pub(super) struct Described {
    pub class: String,
    pub name: String,
    pub layout: &'static str,
    pub wide_pointers: bool,
}

const CALLS: &str = "NOP TRACE_EVENT RING0 CACHE_CONTROL SYS_SRANDOM MSG_REGISTER_EVENT
    MSG_SEND_PULSEPTR SYS_CPUPAGE_GET SYS_CPUPAGE_SET MSG_PAUSE MSG_CURRENT MSG_SENDV MSG_SENDVNC
    MSG_ERROR MSG_RECEIVEV MSG_REPLYV MSG_READV MSG_WRITEV MSG_READWRITEV MSG_INFO MSG_SEND_PULSE
    MSG_DELIVER_EVENT MSG_KEYDATA MSG_READIOV MSG_RECEIVEPULSEV MSG_VERIFY_EVENT SIGNAL_KILL
    SIGNAL_RETURN SIGNAL_FAULT SIGNAL_ACTION SIGNAL_PROCMASK SIGNAL_SUSPEND SIGNAL_WAITINFO
    SIGNAL_KILL_SIGVAL - CHANNEL_CREATE CHANNEL_DESTROY CHANCON_ATTR - CONNECT_ATTACH CONNECT_DETACH
    CONNECT_SERVER_INFO CONNECT_CLIENT_INFO CONNECT_FLAGS CONNECT_DUPFD - THREAD_CREATE
    THREAD_DESTROY THREAD_DESTROYALL THREAD_DETACH THREAD_JOIN THREAD_CANCEL THREAD_CTL THREAD_CTLEXT
    - INTERRUPT_ATTACH INTERRUPT_DETACH_FUNC INTERRUPT_DETACH INTERRUPT_WAIT INTERRUPT_MASK
    INTERRUPT_UNMASK INTERRUPT_CHARACTERISTIC - - - CLOCK_TIME CLOCK_ADJUST CLOCK_PERIOD CLOCK_ID -
    TIMER_CREATE TIMER_DESTROY TIMER_SETTIME TIMER_INFO TIMER_ALARM TIMER_TIMEOUT - - SYNC_CREATE
    SYNC_DESTROY SYNC_MUTEX_LOCK SYNC_MUTEX_UNLOCK SYNC_CONDVAR_WAIT SYNC_CONDVAR_SIGNAL
    SYNC_SEM_POST SYNC_SEM_WAIT SYNC_CTL SYNC_MUTEX_REVIVE SCHED_GET SCHED_SET SCHED_YIELD SCHED_INFO
    SCHED_CTL NET_CRED NET_VTID NET_UNBLOCK NET_INFOSCOID NET_SIGNAL_KILL";

const CALLS_SINCE_8: [(u64, &str); 6] = [
    (37, "CHANNEL_CTL"),
    (56, "INTERRUPT_QUERY"),
    (61, "INTERRUPT_UNBLOCK INTERRUPT_CTL"),
    (76, "TIMER_DELEGATE SYNC_RWLOCK"),
    (87, "SYNC_BARRIER_WAIT"),
    (
        93,
        "MSG_QUEUE_OPEN MSG_QUEUE_SEND MSG_QUEUE_RECEIVE MSG_QUEUE_CLOSE MSG_QUEUE_CTL PIPE_OPEN
        PIPE_CTL PIPE_CLOSE - - - SYNC_TYPE_DESTROY",
    ),
];

const STATES: &str = "DEAD RUNNING READY STOPPED SEND RECEIVE REPLY STACK WAITTHREAD WAITPAGE
    SIGSUSPEND SIGWAITINFO NANOSLEEP MUTEX CONDVAR JOIN INTR SEM WAITCTX NET_SEND NET_REPLY - - -
    CREATE DESTROY";

const STATES_SINCE_8: [(u64, &str); 3] = [
    (7, "MQ_SEND MQ_RECEIVE"),
    (19, "RWLOCK_READ RWLOCK_WRITE BARRIER PIPE"),
    (26, "MUON_MUTEX TRACEBUFFER INTR_ATTACH_EV TIMER_DELEGATE SEND_NOTIFY"),
];

const WORDS: &str = "words:w";
const THREAD: &str = "pid:d tid:d priority:d policy:d partition:d sched_flags";
const PULSE: &str = "scoid pid:d";
const IST: &str = "pid:d tid:d intr_id intr_cpu:d flags ist_prio:d";

/// Every event that is no call, thread state or user's event.
#[rustfmt::skip]
const EVENTS: &[(u32, &str, &str)] = &[
    (id::TIME, "TIME", "msb lsb(offset)"),
    (id::BUFFER, "BUFFER", "sequence:u num_events:u"),
    (id::BUFFER_END, "BUFFER_END", "cookie1 cookie2"),
    (id::DROPPED, "DROPPED", "dropped_events:u"),

    (id::INT_ENTR, "INT_ENTR", "irq:u ip"),
    (id::INT_EXIT, "INT_EXIT", "irq:u inkernel"),
    (id::INT_HANDLER_ENTR, "INT_HANDLER_ENTR", "pid:d irq:u ip area"),
    (id::INT_HANDLER_EXIT, "INT_HANDLER_EXIT", "irq:u sigev_notify:d sigevent:w"),
    (id::INT_ENTR_64, "INT_ENTR_64", "irq:u ip:q"),
    (id::INT_HANDLER_ENTR_64, "INT_HANDLER_ENTR_64", "pid:d irq:u ip:q area:q"),
    (id::INT_DELIVER, "INT_DELIVER", "intr_id"),

    (id::PROCCREATE, "PROCCREATE", "ppid:d pid:d"),
    (id::PROCDESTROY, "PROCDESTROY", "ppid:d pid:d"),
    (id::PROCCREATE_NAME, "PROCCREATE_NAME", "ppid:d pid:d name:s"),
    (id::PROCDESTROY_NAME, "PROCDESTROY_NAME", "ppid:d pid:d name:s"),
    (id::PROCTHREAD_NAME, "PROCTHREAD_NAME", "pid:d tid:d name:s"),

    (id::new(id::SYSTEM, 2), "PATHMGR_OPEN", "pid:d tid:d path:s"),
    (id::new(id::SYSTEM, 3), "APS_NAME", "partition_id:d name:s"),
    (id::new(id::SYSTEM, 4), "APS_NEW_BUDGET", "partition_id:d percentage_budget:d critical_budget:d"),
    (id::new(id::SYSTEM, 5), "APS_BANKRUPTCY", "pid:d tid:d partition_id:d"),
    (id::new(id::SYSTEM, 6), "MMAP", "pid:d vaddr:q len:q flags prot fd:d align:q offset:q path:s"),
    (id::new(id::SYSTEM, 7), "MUNMAP", "pid:d vaddr:q len:q"),
    (id::new(id::SYSTEM, 8), "MAPNAME", "pid:d vaddr:p len:p name:s"),
    (id::new(id::SYSTEM, 9), "ADDRESS", "addr:p"),
    (id::FUNC_ENTER, "FUNC_ENTER", "thisfn:p call_site:p"),
    (id::FUNC_EXIT, "FUNC_EXIT", "thisfn:p call_site:p"),
    (id::new(id::SYSTEM, 12), "SLOG", "opcode:d severity:d message:s"),
    (id::new(id::SYSTEM, 14), "RUNSTATE", WORDS),
    (id::new(id::SYSTEM, 15), "POWER", WORDS),
    (id::IPI, "IPI", "ipicmd more:w"),
    (id::new(id::SYSTEM, 17), "PAGEWAIT", "pid:d tid:d ip:p vaddr:p more:w"),
    (id::TIMER, "TIMER", "pid:d tid:d timer_id:d flags"),
    (id::PROFILE, "PROFILE", "ip:p tid:d pid:d"),
    (id::new(id::SYSTEM, 21), "MAPNAME_64", "pid:d vaddr:q len:q name:s"),
    (id::IST_ATTACH, "IST_ATTACH", IST),
    (id::IST_DETACH, "IST_DETACH", IST),
    (id::SEND_IPI, "SEND_IPI", WORDS),

    (id::SND_MESSAGE, "SND_MESSAGE", "rcvid pid:d"),
    (id::SND_PULSE, "SND_PULSE", PULSE),
    (id::REC_MESSAGE, "REC_MESSAGE", "rcvid pid:d"),
    (id::REC_PULSE, "REC_PULSE", PULSE),
    (id::new(id::COMM, 4), "SND_PULSE_EXE", PULSE),
    (id::new(id::COMM, 5), "SND_PULSE_DIS", PULSE),
    (id::new(id::COMM, 6), "SND_PULSE_DEA", PULSE),
    (id::new(id::COMM, 7), "SND_PULSE_UN", PULSE),
    (id::new(id::COMM, 8), "SND_PULSE_QUN", PULSE),
    (id::new(id::COMM, 9), "SIGNAL", "si_signo:d si_code:d si_errno:d more:w"),
    (id::REPLY_MESSAGE, "REPLY_MESSAGE", "tid:d pid:d"),
    (id::MSG_ERROR, "MSG_ERROR", "tid:d pid:d"),

    (id::GUEST_ENTER, "GUEST_ENTER", "guest_ip:q"),
    (id::GUEST_EXIT, "GUEST_EXIT", "status hw_reason clockcycles_offset:q guest_ip:q payload:q"),
    (id::new(id::QVM, 2), "CREATE_VCPU_THREAD", "vcpu:d"),
    (id::new(id::QVM, 3), "INTR_RAISE", "vcpu:d vector:u"),
    (id::new(id::QVM, 4), "INTR_LOWER", "vcpu:d vector:u"),
    (id::new(id::QVM, 5), "TIMER_CREATE", "timer:d vcpu:d"),
    (id::new(id::QVM, 6), "TIMER_FIRE", "timer:d"),
    (id::GUEST_CYCLES, "CYCLES", "at_entry:q at_exit:q"),
];

/// A `struct _msg_info`, after the given start of a layout.
macro_rules! with_info {
    ($start:literal) => {
        concat!(
            $start,
            " info->nd:d info->srcnd:d info->pid:d info->tid:d info->chid:d info->scoid:d",
            " info->coid:d info->msglen:l info->srcmsglen:l info->dstmsglen:l info->priority:d",
            " info->flags:d info->reserved:d"
        )
    };
}

/// The layouts of a call's entry and of its exit.
#[rustfmt::skip]
fn call_layouts(name: &str) -> (&'static str, &'static str) {
    const SEND: &str = "coid msg[0]:m | coid sparts:l rparts:l msg[0]:M";
    const OBJECT: &str = "sync_p:p owner:d | sync_p:p count:d owner:d";
    const HEX: &str = "ret_val empty";
    const DECIMAL: &str = "ret_val:d empty";
    match name {
        "TRACE_EVENT" => ("cmd:p param1:p param2:p param3:p param4:p", HEX),
        "RING0" => ("func_p:p arg_p:p", HEX),
        "SYS_CPUPAGE_GET" => ("index:d empty", HEX),
        "SYS_CPUPAGE_SET" => ("index:d value", HEX),
        "MSG_CURRENT" => ("rcvid empty", HEX),
        "MSG_SENDV" => (SEND, "status:l rmsg[0]:m | status:l rmsg[0]:M"),
        "MSG_SENDVNC" => (SEND, "ret_val:p rmsg[0]:m | ret_val:p rmsg[0]:M"),
        "MSG_ERROR" => ("rcvid err:d", DECIMAL),
        "MSG_RECEIVEV" | "MSG_RECEIVEPULSEV" =>
            ("chid rparts:d | chid rparts:l", with_info!("rcvid rmsg[0]:m | rcvid rmsg[0]:M")),
        "MSG_REPLYV" => ("rcvid status | rcvid sparts:l status:p smsg[0]:M", DECIMAL),
        "MSG_READV" => ("rcvid offset:p | rcvid rmsg_p:p rparts:l offset:p", "rbytes:l rmsg[0]:m | rbytes:l rmsg[0]:M"),
        "MSG_WRITEV" => ("rcvid offset:p | rcvid sparts:l offset:p msg[0]:M", "wbytes:l empty"),
        "MSG_INFO" => ("rcvid info_p", with_info!("ret_val")),
        "MSG_SEND_PULSE" => ("coid code | coid priority:d code value", "status:d empty"),
        "MSG_SEND_PULSEPTR" => ("coid code | coid priority:d code value:p", "status:d empty"),
        "MSG_DELIVER_EVENT" | "MSG_VERIFY_EVENT" => ("rcvid event->sigev_notify:d more:w", "ret_val event:p"),
        "SIGNAL_KILL" | "SIGNAL_KILL_SIGVAL" => ("pid:d signo:d | nd pid:d tid:d signo:d code value:p", DECIMAL),
        "SIGNAL_RETURN" => ("s_p:p", HEX),
        "SIGNAL_ACTION" =>
            ("signo:d act->sa_handler_p:p | pid:d sigstub_p:p signo:d act->sa_handler_p:p more:w", "ret_val oact->sa_handler_p:p more:w"),
        "SIGNAL_PROCMASK" =>
            ("pid:d tid:d how sig_blocked->bits[0] sig_blocked->bits[1]", "ret_val:d old_sig_blocked->bits[0] old_sig_blocked->bits[1]"),
        "SIGNAL_SUSPEND" => ("sig_blocked->bits[0] sig_blocked->bits[1]", "ret_val sig_blocked_p:p"),
        "SIGNAL_WAITINFO" =>
            ("sig_wait->bits[0] sig_wait->bits[1]", "sig_num:d si_code:d | sig_num:d si_signo:d si_code:d si_errno:d more:w"),
        "CHANNEL_CREATE" => ("flags empty", "chid empty"),
        "CHANNEL_DESTROY" => ("chid empty", HEX),
        "CONNECT_ATTACH" => ("nd pid:d chid index:d flags", "coid empty"),
        "CONNECT_DETACH" => ("coid empty", HEX),
        "CONNECT_SERVER_INFO" => ("pid:d coid", with_info!("coid")),
        "CONNECT_CLIENT_INFO" => ("scoid ngroups:d", "ret_val info->nd:d info->pid:d info->sid:d more:w"),
        "CONNECT_FLAGS" => ("coid bits | pid:d coid masks bits", "old_flags empty"),
        "THREAD_CREATE" => ("func_p:p arg_p:p | pid:d func_p:p arg_p:p flags more:w", "thread_id owner"),
        "THREAD_DESTROY" => ("tid:d status_p:p | tid:d priority:d status_p:p", HEX),
        "THREAD_DETACH" => ("tid:d empty", HEX),
        "THREAD_JOIN" => ("tid:d status_p:p", "ret_val status_p:p"),
        "THREAD_CANCEL" => ("tid:d canstub_p:p", HEX),
        "THREAD_CTL" => ("cmd data_p:p", HEX),
        "THREAD_CTLEXT" => ("pid tid cmd data_p:p", HEX),
        "INTERRUPT_ATTACH" => ("intr:d flags | intr:d handler_p:p area_p:p areasize:d flags", "int_fun_id empty"),
        "INTERRUPT_DETACH" => ("id:d empty", DECIMAL),
        "INTERRUPT_WAIT" => ("flags timeout_tv_sec:d timeout_tv_nsec:d", "ret_val:d timeout:p"),
        "INTERRUPT_MASK" | "INTERRUPT_UNMASK" => ("intr:d id:d", "mask_level empty"),
        "CLOCK_TIME" => ("id:d new(sec):d new(nsec):d", "ret_val:d old(sec):d old(nsec):d"),
        "CLOCK_PERIOD" => ("id:d new->nsec:d new->fract:d", "ret_val:d old->nsec:d old->fract:d"),
        "CLOCK_ID" | "SCHED_GET" | "SCHED_SET" => ("pid:d tid:d more:w", "ret_val more:w"),
        "TIMER_CREATE" => ("id event->sigev_notify:d more:w", "timer_id empty"),
        "TIMER_DESTROY" => ("id empty", HEX),
        "TIMER_SETTIME" => (
            "id itime->nsec(sec):d | id flags itime->nsec(sec):d itime->nsec(nsec):d itime->interval_nsec(sec):d itime->interval_nsec(nsec):d",
            "ret_val oitime->nsec(sec):d oitime->nsec(nsec):d oitime->interval_nsec(sec):d oitime->interval_nsec(nsec):d",
        ),
        "TIMER_TIMEOUT" => (
            "timeout_flags ntime(sec):d | id:d timeout_flags ntime(sec):d ntime(nsec):d event->sigev_notify:d more:w",
            "prev_timeout_flags otime(sec):d otime(nsec):d",
        ),
        "SYNC_RWLOCK" => ("syncp:p op:d count:d owner:d", DECIMAL),
        "SYNC_CREATE" => ("type:d sync_p:p count:d owner:d protocol:d flags prioceiling:d clockid:d", DECIMAL),
        "SYNC_DESTROY" | "SYNC_MUTEX_LOCK" | "SYNC_MUTEX_UNLOCK" | "SYNC_BARRIER_WAIT" => (OBJECT, DECIMAL),
        "SYNC_CONDVAR_WAIT" => ("sync_p:p mutex_p:p sync->count:d sync->owner:d mutex->count:d mutex->owner:d", DECIMAL),
        "SYNC_CONDVAR_SIGNAL" => ("sync_p:p all:d sync->count:d sync->owner:d", DECIMAL),
        "SYNC_SEM_POST" => ("sync_p:p count:d owner:d", HEX),
        "SYNC_SEM_WAIT" => ("sync_p:p count:d | sync_p:p try:d count:d owner:d", DECIMAL),
        "SYNC_CTL" => ("cmd:d sync_p:p data_p:p count:d owner:d", DECIMAL),
        _ => (WORDS, "ret_val more:w"),
    }
}

impl Names {
    /// `release` is QNX's major version.
    pub fn new(release: u32) -> Self {
        let table = |all: &str, since_8: &[(u64, &str)]| {
            let newer = since_8.iter().filter(|_| release >= 8);
            numbered(0, all)
                .chain(newer.flat_map(|&(first, names)| numbered(first, names)))
                .collect()
        };
        Self { calls: table(CALLS, &CALLS_SINCE_8), states: table(STATES, &STATES_SINCE_8) }
    }

    /// The ids of the events that have names, without their 64-bit and interrupted forms.
    pub fn ids(&self) -> impl Iterator<Item = u32> {
        let calls = self.calls.keys().map(|&number| id::new(id::CALL, number as u32));
        let states = self.states.keys().map(|&number| id::new(id::TASK, number as u32));
        let calls = calls.flat_map(|id| [id, id | id::CALL_EXIT]);
        EVENTS.iter().map(|event| event.0).chain(calls).chain(states)
    }

    pub fn describe(&self, id: u32) -> Described {
        let (class, event) = (id::class(id), id::event(id));
        let may_widen = matches!(class, id::CALL | id::SYSTEM);
        let wide_pointers = may_widen && id & id::WIDE_POINTERS != 0;
        let narrow = if wide_pointers { id & !id::WIDE_POINTERS } else { id };
        let named = match class {
            id::CALL => self.calls.get(&(id & id::CALL_NUMBER).into()).map(|name| {
                let (entry, exit) = call_layouts(name);
                let layout = if id & id::CALL_EXIT == 0 { entry } else { exit };
                (name.clone(), if id & id::CALL_INTERRUPTED == 0 { layout } else { "" })
            }),
            id::TASK if id <= id::LAST_STATE => self.states.get(&event.into()).map(|name| {
                let is_state = !matches!(id, id::THCREATE | id::THDESTROY);
                (format!("TH{name}"), if is_state { THREAD } else { "pid:d tid:d" })
            }),
            _ => EVENTS.iter().find(|it| it.0 == narrow).map(|it| (it.1.to_owned(), it.2)),
        };
        let (name, layout) = named.unwrap_or_else(|| match class {
            id::CALL => (format!("KER_{:02}", id & id::CALL_NUMBER), WORDS),
            id::TASK if id <= id::LAST_STATE => (format!("TH{event}"), THREAD),
            id::USER => (format!("EVENT:{event}"), "d0 d1 | words:w"),
            _ => (format!("EVENT:{event}"), WORDS),
        });
        Described { class: class_name(id), name, layout, wide_pointers }
    }
}

fn class_name(id: u32) -> String {
    match id::class(id) {
        id::CONTROL => "CONTROL",
        id::CALL if id & id::CALL_INTERRUPTED != 0 => "INT_CALL",
        id::CALL if id & id::CALL_EXIT != 0 => "KER_EXIT",
        id::CALL => "KER_CALL",
        id::INTERRUPT => "INTERRUPT",
        id::TASK if id <= id::LAST_STATE => "THREAD",
        id::TASK if id::event(id).is_multiple_of(64) => "PROCESS",
        id::TASK => "VTHREAD",
        id::SYSTEM => "SYSTEM",
        id::USER => "USREVENT",
        id::COMM => "COMM",
        id::QUIP => "QUIP",
        id::SEC => "SEC",
        id::QVM => "QVM",
        id::PMU => "PMU",
        class => return format!("CLASS{class}"),
    }
    .into()
}
