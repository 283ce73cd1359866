/* A provider through threads, a signal, a fork, a stop and a restart, in the folder it is given. */
#define _POSIX_C_SOURCE 200809L
#include <hvtrace.h>
#include <pthread.h>
#include <signal.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include "check.h"

HVTRACE_EVENTS(app, 1,
    HVTRACE_GROUP(work, 0)
    HVTRACE_EVENT(work, step, (u32, n))
    HVTRACE_EVENT(work, signalled)
    HVTRACE_EVENT(work, unseen)
)
HVTRACE_PROVIDER(trace)
HVTRACE_DEFINE_PROVIDER(trace)

static void on_signal(int number)
{
    (void)number;
    HVTRACE(trace, signalled);
}

static void *work(void *unused)
{
    for (uint32_t n = 0; n < 5000; n++)
        HVTRACE(trace, step, n);
    return unused;
}

static void run_threads(int count)
{
    pthread_t threads[4];
    for (int i = 0; i < count; i++)
        CHECK(pthread_create(&threads[i], NULL, work, NULL) == 0);
    for (int i = 0; i < count; i++)
        CHECK(pthread_join(threads[i], NULL) == 0);
}

int main(int argc, char **argv)
{
    static struct hvtrace_config config;
    struct hvtrace_error error;
    int status;

    HVTRACE(trace, unseen);
    CHECK(!hvtrace_path(&trace) && hvtrace_set_mask(&trace, 0, NULL) == -1);
    config.name = "parent";
    config.schema[0] = app_schema();
    config.keep = config.ignore_environment = true;
    config.directory = "/no/such/folder";
    CHECK(hvtrace_start(&trace, &config, &error) == -1 && strstr(error.message, "/no/such/folder"));
    config.directory = argv[argc - 1];
    CHECK(hvtrace_start(&trace, &config, NULL) == 0);
    CHECK(hvtrace_start(&trace, &config, &error) == -1 && strstr(error.message, "already"));

    run_threads(4);
    CHECK(signal(SIGUSR1, on_signal) != SIG_ERR && raise(SIGUSR1) == 0);
    CHECK(hvtrace_switch(&trace, HVTRACE_ID(unseen), false, NULL) == 0);
    HVTRACE(trace, unseen);
    CHECK(hvtrace_switch(&trace, HVTRACE_ID(unseen), true, NULL) == 0);

    if (fork() == 0) {
        HVTRACE(trace, unseen);
        config.name = "child";
        CHECK(hvtrace_start(&trace, &config, NULL) == 0);
        work(NULL);
        puts(hvtrace_path(&trace));
        /* No orderly stop, as in a crash. */
        exit(0);
    }
    CHECK(wait(&status) > 0 && status == 0);
    puts(hvtrace_path(&trace));
    hvtrace_stop(&trace);
    HVTRACE(trace, unseen);

    /* The main thread takes the only ring, so the other's events are lost. */
    config.name = "crowded";
    config.rings = 1;
    CHECK(hvtrace_start(&trace, &config, NULL) == 0);
    work(NULL);
    run_threads(1);
    puts(hvtrace_path(&trace));
    hvtrace_stop(&trace);
    hvtrace_stop(&trace);
    return 0;
}
