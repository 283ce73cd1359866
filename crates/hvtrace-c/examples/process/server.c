/* A process with worker threads. Try: hvtrace record -o server.hvt -- build/server */
#include <hvtrace.h>
#include <pthread.h>
#include <stdio.h>

HVTRACE_EVENTS(server, 1,
    HVTRACE_GROUP(requests, 0)
    HVTRACE_EVENT(requests, request_begin, (u32, number), (str(32), path))
        HVTRACE_MEANS(span_begin(name = path))
    HVTRACE_EVENT(requests, request_end, (bool, found))
        HVTRACE_MEANS(span_end())
)

HVTRACE_PROVIDER(trace)
HVTRACE_DEFINE_PROVIDER(trace)

enum { WORKERS = 4, REQUESTS = 1000 };

static void *serve(void *unused)
{
    for (uint32_t number = 0; number < REQUESTS; number++) {
        bool found = number % 10 != 0;
        HVTRACE(trace, request_begin, number, found ? "/index.html" : "/missing");
        HVTRACE(trace, request_end, found);
    }
    return unused;
}

int main(void)
{
    struct hvtrace_config config = { .name = "server", .schema = { server_schema() } };
    struct hvtrace_error error;
    pthread_t workers[WORKERS];

    if (hvtrace_start(&trace, &config, &error) != 0)
        fprintf(stderr, "running without tracing: %s\n", error.message);
    for (int i = 0; i < WORKERS; i++)
        if (pthread_create(&workers[i], NULL, serve, NULL) != 0)
            return 1;
    for (int i = 0; i < WORKERS; i++)
        pthread_join(workers[i], NULL);
    hvtrace_stop(&trace);
    return 0;
}
