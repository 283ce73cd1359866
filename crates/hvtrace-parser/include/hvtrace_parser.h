/* Reads any trace that hvtrace reads, and calls your functions for its events, in time order.
 * Link with -lhvtrace_parser. Use each parser from one thread at a time; callbacks run on it.
 * Given a NULL parser, a function fails, or returns 0 or NULL. */

#ifndef HVTRACE_PARSER_H
#define HVTRACE_PARSER_H

#include <stddef.h>
#include <stdint.h>
#include <string.h>

#ifdef __cplusplus
extern "C" {
#endif

typedef struct hvtrace_parser hvtrace_parser;

/* Which members of a field hold its value. The others are 0 or NULL.
 * Later versions may add kinds. */
enum hvtrace_parsed_kind {
    HVTRACE_PARSED_UNSIGNED, /* integer; and text, if the number has a name */
    HVTRACE_PARSED_SIGNED,   /* (int64_t)integer */
    HVTRACE_PARSED_REAL,     /* real */
    HVTRACE_PARSED_TEXT,     /* text, of size bytes and a NUL. It need not be UTF-8 */
    HVTRACE_PARSED_BYTES,    /* size bytes */
    HVTRACE_PARSED_ARRAY     /* size items */
};

typedef struct hvtrace_parsed_field {
    const char *name;
    uint32_t kind; /* An hvtrace_parsed_kind */
    uint64_t integer;
    double real;
    const char *text;
    const uint8_t *bytes;
    const uint64_t *items;
    size_t size;
    uint64_t reserved_[2];
} hvtrace_parsed_field;

#define HVTRACE_PARSED_UNKNOWN UINT32_MAX

/* It, and all that it points to, last only until the callback returns.
 * Later versions may add members at its end. */
typedef struct hvtrace_parsed_event {
    uint64_t time; /* In ticks: see hvtrace_parser_hz */
    uint64_t seq;  /* Its place among its CPU's events, lost ones included */
    uint32_t cpu;
    uint32_t id;       /* The source's own number for its type */
    const char *name;  /* As `hvtrace print` shows it */
    const char *group; /* Its group or class */
    uint32_t pid;      /* The process or VM that runs on its CPU, or HVTRACE_PARSED_UNKNOWN */
    uint32_t tid;      /* The thread or vCPU, likewise */
    const char *task;  /* What hvtrace's reports call that one, or "" */
    const hvtrace_parsed_field *fields;
    size_t field_count;
    const uint8_t *payload; /* The fields as the producer wrote them */
    size_t payload_size;
} hvtrace_parsed_event;

/* A callback returns 0 to go on. Any other value ends the run, and is its result. */
typedef int hvtrace_event_callback(const hvtrace_parsed_event *event, void *user);
/* The records of `cpu` resume at `time`. `count` were lost, or 0 if the trace does not say. */
typedef int hvtrace_loss_callback(uint64_t time, uint32_t cpu, uint64_t count, void *user);

/* Opens a file, plain or compressed; "-" is standard input. `format` is NULL, or a name that
 * --input-format takes. Returns NULL on failure. */
hvtrace_parser *hvtrace_parser_open(const char *path, const char *format);

/* Frees a parser, if not NULL, and the strings that it gave. Not from one of its callbacks. */
void hvtrace_parser_close(hvtrace_parser *parser);

/* Why this thread's last call failed. The text lasts until its next failure. */
const char *hvtrace_parser_error(void);

/* Ticks a second, or 0 if the trace does not say. */
uint64_t hvtrace_parser_hz(const hvtrace_parser *parser);

/* A fact from the trace's header, as `hvtrace info` lists them, or NULL. */
const char *hvtrace_parser_property(const hvtrace_parser *parser, const char *name);

/* Adds a callback for the events that `--event events --where condition` would select. Either may
 * be NULL. An event goes to every callback that selects it, in the order in which they were added.
 * Returns 0, or -1 on failure: for one, if the source has no event of that name. */
int hvtrace_parser_on(hvtrace_parser *parser, const char *events, const char *condition,
                      hvtrace_event_callback *callback, void *user);

/* Adds a callback for lost events. Returns 0, or -1 on failure. */
int hvtrace_parser_on_loss(hvtrace_parser *parser, hvtrace_loss_callback *callback, void *user);

/* Reads the trace from its start. Returns 0 at its end, a callback's value, or -1 on failure.
 * Damage is skipped, and is no failure: see hvtrace_parser_problem. */
int hvtrace_parser_run(hvtrace_parser *parser);

/* What has been found wrong with the file so far, from index 0 until NULL. */
const char *hvtrace_parser_problem(const hvtrace_parser *parser, size_t index);

/* The event's field of this name, or NULL. */
static inline const hvtrace_parsed_field *hvtrace_parsed_find(const hvtrace_parsed_event *event,
                                                              const char *name) {
    for (size_t i = 0; i < event->field_count; i++) {
        if (strcmp(event->fields[i].name, name) == 0) {
            return &event->fields[i];
        }
    }
    return NULL;
}

#ifdef __cplusplus
}
#endif

#endif
