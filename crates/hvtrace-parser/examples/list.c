/* Lists chosen events of any trace, with who ran and every field.
 *
 *     list TRACE [EVENTS [CONDITION]] */

#include <hvtrace_parser.h>
#include <inttypes.h>
#include <stdio.h>

static void print_field(const hvtrace_parsed_field *field) {
    printf(" %s=", field->name);
    if (field->text) {
        printf("%s", field->text);
    } else if (field->kind == HVTRACE_PARSED_UNSIGNED) {
        printf("%" PRIu64, field->integer);
    } else if (field->kind == HVTRACE_PARSED_SIGNED) {
        printf("%" PRId64, (int64_t)field->integer);
    } else if (field->kind == HVTRACE_PARSED_REAL) {
        printf("%g", field->real);
    } else {
        for (size_t i = 0; i < field->size; i++) {
            printf("%s%" PRIx64, i ? "," : "", field->items ? field->items[i] : field->bytes[i]);
        }
    }
}

static int on_event(const hvtrace_parsed_event *event, void *count) {
    printf("%" PRIu64 " cpu %" PRIu32 " [%s] %s", event->time, event->cpu, event->task, event->name);
    for (size_t i = 0; i < event->field_count; i++) {
        print_field(&event->fields[i]);
    }
    ++*(uint64_t *)count;
    return putchar('\n') == EOF;
}

static int on_loss(uint64_t time, uint32_t cpu, uint64_t count, void *user) {
    (void)user;
    printf("%" PRIu64 " cpu %" PRIu32 " lost %" PRIu64 " or more\n", time, cpu, count ? count : 1);
    return 0;
}

int main(int argc, char **argv) {
    uint64_t count = 0;
    const char *events = argc > 2 ? argv[2] : NULL, *condition = argc > 3 ? argv[3] : NULL;
    hvtrace_parser *parser = hvtrace_parser_open(argc > 1 ? argv[1] : "-", NULL);
    if (!parser || hvtrace_parser_on(parser, events, condition, on_event, &count) < 0 ||
        hvtrace_parser_on_loss(parser, on_loss, NULL) < 0 || hvtrace_parser_run(parser) < 0) {
        fprintf(stderr, "error: %s\n", hvtrace_parser_error());
        hvtrace_parser_close(parser);
        return 2;
    }
    printf("%" PRIu64 " events at %" PRIu64 " Hz\n", count, hvtrace_parser_hz(parser));
    const char *problem;
    for (size_t i = 0; (problem = hvtrace_parser_problem(parser, i)); i++) {
        fprintf(stderr, "warning: %s\n", problem);
    }
    hvtrace_parser_close(parser);
    return 0;
}
