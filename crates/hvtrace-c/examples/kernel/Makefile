BUILD ?= build
CFLAGS = -std=c99 -O2 -Wall -Wextra -Wpedantic -Werror

HVTRACE_BUILD ?= $(BUILD)
include ../../hvtrace.mk

$(BUILD)/capture: capture.c rtos.c rtos.h $(HVTRACE_LIB)
	@mkdir -p $(@D)
	$(CC) $(CFLAGS) $(HVTRACE_CFLAGS) -o $@ $(filter-out %.h,$^) $(HVTRACE_LDLIBS)
