/* What this hypervisor logs, and what it means. */
#include <hvtrace.h>

enum { EC_WFI = 0x01, EC_HVC = 0x16, EC_SMC = 0x17 };
enum { CALL_ADD = 1, CALL_YIELD = 2, CALL_POWER_OFF = 3 };

HVTRACE_EVENTS(hv, 1,
    HVTRACE_GROUP(sched, 0)
    HVTRACE_GROUP(trap, 1)
    HVTRACE_GROUP(debug, 2)

    HVTRACE_ENUM(exception_class, u8)
        HVTRACE_VALUE(wfi, EC_WFI)
        HVTRACE_VALUE(hvc, EC_HVC)
        HVTRACE_VALUE(smc, EC_SMC)
    HVTRACE_ENUM(call, u16)
        HVTRACE_VALUE(add, CALL_ADD)
        HVTRACE_VALUE(yield, CALL_YIELD)
        HVTRACE_VALUE(power_off, CALL_POWER_OFF)

    HVTRACE_EVENT(sched, vm_create, (u16, vm), (str(16), name))
        HVTRACE_MEANS(vm(id = vm, name = name))
    HVTRACE_EVENT(sched, vm_switch, (u16, from), (u16, to))
        HVTRACE_MEANS(switch(vm = to, from_vm = from, from_state = runnable))
    HVTRACE_EVENT(trap, vm_enter)
        HVTRACE_MEANS(guest_entry())
    HVTRACE_EVENT(trap, vm_exit, (enum(exception_class), ec), (hex64, pc))
        HVTRACE_MEANS(guest_exit(reason = ec, pc = pc))
    HVTRACE_EVENT(trap, hypercall, (enum(call), number))
        HVTRACE_MEANS(call(code = number))
    HVTRACE_EVENT(debug, syndrome, (hex32, esr))
)

extern struct hvtrace_switches trace_switches;
extern struct hvtrace_writer trace_writer;

/* With more CPUs, the writer would come from per-CPU data. */
HVTRACE_SINK(hv, &trace_switches, &trace_writer, hvtrace_physical_now())
