/* workload: loads and faults for the labs. Each prints its own truth, as a line of JSON.
 *
 * Build: gcc -O2 -Wall -o workload workload.c
 */
#define _GNU_SOURCE
#include <err.h>
#include <fcntl.h>
#include <inttypes.h>
#include <sched.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <time.h>
#include <unistd.h>

static const char USAGE[] =
    "usage: workload COMMAND, with times in milliseconds\n"
    "  tick NAME PERIOD DURATION             wake each period, and say how late\n"
    "  hog NAME PRIORITY DELAY ON OFF COUNT  spin in bursts; under SCHED_FIFO unless PRIORITY is 0\n"
    "  read DEVICE DURATION                  read one block after another, past the cache\n"
    "  touch MIB                             fill memory; touch it for each duration on the input\n"
    "  stop NAME DELAY DURATION PID          hold a process with SIGSTOP\n"
    "  set NAME DELAY DURATION FILE ON OFF   write ON to a file, and later OFF\n"
    "  fifo TID PRIORITY                     put a thread under SCHED_FIFO, or with 0 take it out\n"
    "  idle COMMAND...                       run a command that gives way to every other\n"
    "  adjust-tsc TICKS                      write TICKS to the TSC_ADJUST register of every CPU\n"
    "  vfork                                 sleep in state D for a moment";

enum { US = 1000, MS = 1000 * US, SECOND = 1000 * MS, PAGE = 4096 };

static int64_t now(void)
{
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return (int64_t)time.tv_sec * SECOND + time.tv_nsec;
}

static void sleep_until(int64_t moment)
{
    struct timespec time = {moment / SECOND, moment % SECOND};
    while (clock_nanosleep(CLOCK_MONOTONIC, TIMER_ABSTIME, &time, NULL)) {}
}

/* Reading the clock can be an exit, so most of the time goes elsewhere. */
static void spin(int64_t duration)
{
    for (int64_t end = now() + duration; now() < end;)
        for (volatile int i = 0; i < 2000; i++) {}
}

static int64_t milliseconds(const char *text)
{
    return atoll(text) * MS;
}

static void set_priority(pid_t tid, int priority)
{
    struct sched_param parameters = {.sched_priority = priority};
    if (sched_setscheduler(tid, priority ? SCHED_FIFO : SCHED_OTHER, &parameters))
        err(1, "sched_setscheduler");
}

struct delays {
    int64_t count, total, worst;
};

static void add_delay(struct delays *delays, int64_t delay)
{
    delays->count++;
    delays->total += delay;
    if (delay > delays->worst)
        delays->worst = delay;
}

static void print_delays(const char *what, struct delays delays)
{
    printf("{\"what\": \"%s\", \"count\": %" PRId64 ", \"total_us\": %" PRId64 ", \"worst_us\": %" PRId64 "}\n",
           what, delays.count, delays.total / US, delays.worst / US);
    fflush(stdout);
}

/* A wake-up that is this late is listed by itself. */
enum { STALL = 5 * MS, MOST_STALLS = 32 };

static void print_stalls(const int64_t *stalls, int count)
{
    printf("{\"what\": \"stalls\", \"each_us\": [");
    for (int i = 0; i < count; i++)
        printf("%s%" PRId64, i ? ", " : "", stalls[i] / US);
    puts("]}");
}

static void tick(int64_t period, int64_t duration)
{
    struct delays lateness = {0};
    int64_t stalls[MOST_STALLS];
    int stall_count = 0;
    for (int64_t due = now() + period, end = due + duration; due < end; due += period) {
        sleep_until(due);
        int64_t late = now() - due;
        add_delay(&lateness, late);
        if (late >= STALL && stall_count < MOST_STALLS)
            stalls[stall_count++] = late;
        spin(300 * US);
        /* Periods that were missed are not made up for. */
        if (now() > due + period)
            due = now();
    }
    print_delays("late wake-ups", lateness);
    print_stalls(stalls, stall_count);
}

static void hog(int64_t delay, int64_t on, int64_t off, int count)
{
    struct delays bursts = {0};
    for (int burst = 0; burst < count; burst++) {
        sleep_until(now() + (burst ? off : delay));
        int64_t start = now();
        spin(on);
        add_delay(&bursts, now() - start);
    }
    print_delays("bursts", bursts);
}

static void read_blocks(const char *device, int64_t duration)
{
    static _Alignas(PAGE) char block[PAGE];
    int file = open(device, O_RDONLY | O_DIRECT);
    if (file < 0)
        err(1, "%s", device);
    struct delays reads = {0};
    for (int64_t end = now() + duration; now() < end;) {
        int64_t start = now();
        if (pread(file, block, PAGE, rand() % 4096 * PAGE) < 0)
            err(1, "%s", device);
        add_delay(&reads, now() - start);
    }
    print_delays("reads", reads);
}

static void touch(size_t pages)
{
    volatile char *memory = mmap(NULL, pages * PAGE, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (memory == MAP_FAILED)
        err(1, "mmap");
    for (size_t page = 0; page < pages; page++)
        memory[page * PAGE] = 1;
    puts("FILLED");
    fflush(stdout);

    for (char line[32]; fgets(line, sizeof line, stdin);) {
        struct delays stalls = {0};
        for (int64_t end = now() + milliseconds(line); now() < end;) {
            int64_t start = now();
            memory[rand() % pages * PAGE]++;
            int64_t taken = now() - start;
            if (taken > 2 * MS)
                add_delay(&stalls, taken);
            spin(500 * US);
        }
        print_delays("stalled touches", stalls);
    }
}

static void write_text(const char *path, const char *text)
{
    int file = open(path, O_WRONLY);
    if (file < 0 || write(file, text, strlen(text)) < 0)
        err(1, "%s", path);
    close(file);
}

/* Takes `name`, and the highest priority so that the pause is on time. Returns when it is to begin. */
static int64_t begin_pause(const char *name, int64_t delay)
{
    prctl(PR_SET_NAME, name);
    set_priority(0, 99);
    sleep_until(now() + delay);
    return now();
}

static void print_pause(int64_t start)
{
    struct delays pauses = {0};
    add_delay(&pauses, now() - start);
    print_delays("pauses", pauses);
}

static void adjust_tsc(int64_t ticks)
{
    enum { MSR_TSC_ADJUST = 0x3b };
    for (long cpu = 0; cpu < sysconf(_SC_NPROCESSORS_CONF); cpu++) {
        char path[48];
        snprintf(path, sizeof path, "/dev/cpu/%ld/msr", cpu);
        int file = open(path, O_WRONLY);
        if (file < 0 || pwrite(file, &ticks, sizeof ticks, MSR_TSC_ADJUST) < 0)
            err(1, "%s", path);
        close(file);
    }
}

static void sleep_uninterruptibly(void)
{
    if (vfork() == 0) {
        usleep(20000);
        _exit(0);
    }
}

int main(int argc, char **argv)
{
    const char *command = argc > 1 ? argv[1] : "";
    if (!strcmp(command, "tick") && argc == 5) {
        prctl(PR_SET_NAME, argv[2]);
        tick(milliseconds(argv[3]), milliseconds(argv[4]));
    } else if (!strcmp(command, "hog") && argc == 8) {
        prctl(PR_SET_NAME, argv[2]);
        set_priority(0, atoi(argv[3]));
        hog(milliseconds(argv[4]), milliseconds(argv[5]), milliseconds(argv[6]), atoi(argv[7]));
    } else if (!strcmp(command, "read") && argc == 4) {
        read_blocks(argv[2], milliseconds(argv[3]));
    } else if (!strcmp(command, "touch") && argc == 3) {
        touch(((size_t)atoi(argv[2]) << 20) / PAGE);
    } else if (!strcmp(command, "stop") && argc == 6) {
        int64_t start = begin_pause(argv[2], milliseconds(argv[3]));
        kill(atoi(argv[5]), SIGSTOP);
        sleep_until(start + milliseconds(argv[4]));
        kill(atoi(argv[5]), SIGCONT);
        print_pause(start);
    } else if (!strcmp(command, "set") && argc == 8) {
        int64_t start = begin_pause(argv[2], milliseconds(argv[3]));
        write_text(argv[5], argv[6]);
        sleep_until(start + milliseconds(argv[4]));
        write_text(argv[5], argv[7]);
        print_pause(start);
    } else if (!strcmp(command, "fifo") && argc == 4) {
        set_priority(atoi(argv[2]), atoi(argv[3]));
    } else if (!strcmp(command, "idle") && argc > 2) {
        if (!sched_setscheduler(0, SCHED_IDLE, &(struct sched_param){0}))
            execvp(argv[2], argv + 2);
        err(1, "%s", argv[2]);
    } else if (!strcmp(command, "adjust-tsc") && argc == 3) {
        adjust_tsc(atoll(argv[2]));
    } else if (!strcmp(command, "vfork") && argc == 2) {
        sleep_uninterruptibly();
    } else {
        errx(2, "%s", USAGE);
    }
    return 0;
}
