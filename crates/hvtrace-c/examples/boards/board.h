/* What each board gives main.c. It calls `run` on a stack of 4 KiB, above a page that faults. */
#include <hvtrace.h>

/* From image.ld. */
extern uint32_t stack_guard[], stack_bottom[], stack_top[];

void board_clock(struct hvtrace_clock *clock);
/* Returns false if the UART has no room. */
bool board_send(uint8_t byte);
void board_power_off(void);

void run(void);
/* Called for any exception, on a fresh stack. */
void fault(void);
