/* A toy hypervisor for QEMU's `virt` machine: two guests take turns on one CPU, and it traces them. */
#include "events.h"

/* The guests need no more state than this: see enter_guest in boot.S. */
struct vcpu {
    uint64_t pc, counter;
};

uint64_t enter_guest(struct vcpu *vcpu);
void guest_adder(void), guest_sleeper(void), hypervisor_main(void);

struct hvtrace_switches trace_switches;
struct hvtrace_writer trace_writer;

static void print(const char *text)
{
    volatile uint32_t *uart = (volatile uint32_t *)0x9000000;
    while (*text)
        *uart = (unsigned char)*text++;
}

static struct hvtrace_pool pool;

static bool start_tracing(void)
{
    static _Alignas(4096) char memory[256 << 10];
    static struct hvtrace_config config = { .name = "toy", .groups_off = HVTRACE_MASK(debug) };
    struct hvtrace_error error;

    config.schema[0] = hv_schema();
    config.clock = hvtrace_physical_clock();
    if (hvtrace_pool_create(&pool, &config, &trace_switches, memory, sizeof memory, &error) != 0) {
        print(error.message);
        return false;
    }
    return hvtrace_pool_writer(&pool, &trace_writer, 0, 0) == 0;
}

/* Runs a guest until it gives the CPU up. Returns false if it asks for the machine to stop. */
static bool run(struct vcpu *vcpu)
{
    for (;;) {
        HVTRACE(hv, vm_enter);
        uint64_t esr = enter_guest(vcpu);
        uint8_t class = esr >> 26 & 0x3f;
        HVTRACE(hv, vm_exit, class, vcpu->pc);
        HVTRACE(hv, syndrome, (uint32_t)esr);

        if (class == EC_HVC) {
            uint16_t call = esr & 0xffff;
            HVTRACE(hv, hypercall, call);
            if (call != CALL_ADD)
                return call == CALL_YIELD;
        } else {
            vcpu->pc += 4;
            if (class == EC_WFI)
                return true;
        }
    }
}

void hypervisor_main(void)
{
    struct vcpu vcpus[] = { { (uint64_t)guest_adder, 100 }, { (uint64_t)guest_sleeper, 0 } };
    if (!start_tracing())
        return;
    HVTRACE(hv, vm_create, 1, "adder");
    HVTRACE(hv, vm_create, 2, "sleeper");

    uint16_t next = 0;
    do {
        HVTRACE(hv, vm_switch, !next + 1, next + 1);
        next = !next;
    } while (run(&vcpus[!next]));

    hvtrace_pool_close(&pool);
    print("done\n");
}
