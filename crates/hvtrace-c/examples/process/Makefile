BUILD ?= build
CFLAGS = -O2 -Wall -Wextra -Werror -pthread

HVTRACE_BUILD ?= $(BUILD)
include ../../hvtrace.mk

$(BUILD)/server: server.c $(HVTRACE_LIB)
	@mkdir -p $(@D)
	$(CC) $(CFLAGS) $(HVTRACE_CFLAGS) -o $@ $^ $(HVTRACE_LDLIBS)
