/* Every macro that a hypervisor uses, for cppcheck to expand. It must find the planted fault. */
#include <hvtrace.h>

HVTRACE_EVENTS(hv, 1,
    HVTRACE_GROUP(trap, 0)
    HVTRACE_ENUM(reason, u8)
        HVTRACE_VALUE(hvc, 0x16)
    HVTRACE_DECLARE(vm(id = 1, name = "linux"))
    HVTRACE_EVENT(trap, vm_enter)
        HVTRACE_MEANS(guest_entry())
    HVTRACE_EVENT(trap, vm_exit, (enum(reason), ec), (hex64, pc))
        HVTRACE_MEANS(guest_exit(reason = ec, pc = pc))
    HVTRACE_EVENT(trap, note, (str(16), text), (bytes(8), data))
)

static struct hvtrace_switches trace_switches;
static struct hvtrace_writer trace_writer;
static uint64_t ticks;
HVTRACE_SINK(hv, &trace_switches, &trace_writer, ticks)

void log_all(uint8_t ec, const uint64_t *registers);

void log_all(uint8_t ec, const uint64_t *registers)
{
    HVTRACE(hv, vm_enter);
    HVTRACE_AT(hv, 5U, vm_exit, ec, registers[0]);
    HVTRACE_OF(hv, 1U, 2U, note, "text", registers, 8U);
#ifdef PLANT_FAULT
    const uint64_t two[2] = { 1U, 2U };
    HVTRACE(hv, vm_exit, 0U, two[2]);
#endif
}
