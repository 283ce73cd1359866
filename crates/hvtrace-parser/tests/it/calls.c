/* The parts of the C API that the example leaves out. Its argument is the QNX sample. */

#include <assert.h>
#include <hvtrace_parser.h>

static int count(const hvtrace_parsed_event *event, void *seen) {
    (void)event;
    ++*(int *)seen;
    return 0;
}

static int stop(const hvtrace_parsed_event *event, void *user) {
    hvtrace_parser *parser = (hvtrace_parser *)user;
    assert(event->pid == 4101 && event->tid == 1 && event->id == 7 << 10);
    assert(strcmp(event->group, "COMM") == 0);
    assert(event->payload_size == 8 && event->payload[0] == 7);
    assert(hvtrace_parsed_find(event, "pid")->integer == 4102);
    assert(!hvtrace_parsed_find(event, "tid"));
    assert(strcmp(hvtrace_parser_property(parser, "sys_release"), "8.0.0") == 0);
    assert(hvtrace_parser_run(parser) == -1 && strstr(hvtrace_parser_error(), "a callback may not"));
    return 5;
}

int main(int argc, char **argv) {
    int seen = 0;
    assert(argc == 2);
    assert(!hvtrace_parser_open(NULL, NULL));
    assert(!hvtrace_parser_open(argv[1], "kevv") && strstr(hvtrace_parser_error(), "no input format"));
    assert(hvtrace_parser_on(NULL, NULL, NULL, count, &seen) == -1 && hvtrace_parser_run(NULL) == -1);
    assert(hvtrace_parser_on_loss(NULL, NULL, NULL) == -1 && strstr(hvtrace_parser_error(), "parser is NULL"));
    assert(!hvtrace_parser_hz(NULL) && !hvtrace_parser_property(NULL, "") && !hvtrace_parser_problem(NULL, 0));

    hvtrace_parser *parser = hvtrace_parser_open(argv[1], "kev");
    assert(!hvtrace_parser_property(parser, "colour") && !hvtrace_parser_problem(parser, 0));
    assert(hvtrace_parser_on(parser, NULL, NULL, NULL, NULL) == -1);
    assert(hvtrace_parser_on(parser, "COMM:SND_MESSAGE", NULL, count, &seen) == 0);
    assert(hvtrace_parser_run(parser) == 0 && seen == 40);
    assert(hvtrace_parser_on(parser, "*SND_MESSAGE", NULL, stop, parser) == 0);
    assert(hvtrace_parser_run(parser) == 5 && seen == 41);
    hvtrace_parser_close(parser);
    hvtrace_parser_close(NULL);
    return 0;
}
