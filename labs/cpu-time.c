/* cpu-time FILE COMMAND...: runs COMMAND, and writes its user and system seconds to FILE.
 * As time(1), whose hundredths are too coarse for a recorder. */
#include <stdio.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

static double seconds(struct timeval time)
{
    return time.tv_sec + time.tv_usec / 1e6;
}

int main(int argc, char **argv)
{
    if (argc < 3) {
        fputs("usage: cpu-time FILE COMMAND...\n", stderr);
        return 125;
    }
    pid_t child = vfork();
    if (child == 0) {
        execvp(argv[2], argv + 2);
        _exit(127);
    }
    int status;
    struct rusage usage;
    FILE *out;
    if (child < 0 || wait4(child, &status, 0, &usage) < 0 || !(out = fopen(argv[1], "w"))) {
        perror("cpu-time");
        return 125;
    }
    fprintf(out, "%f %f\n", seconds(usage.ru_utime), seconds(usage.ru_stime));
    return fclose(out) == 0 && WIFEXITED(status) ? WEXITSTATUS(status) : 125;
}
