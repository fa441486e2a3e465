/*
 * measure RESULT COMMAND...: runs the command, and writes "MILLISECONDS CPU_MILLISECONDS PEAK_KIB"
 * to the file RESULT. A child's peak starts at its parent's size, so the parent must be this small.
 */
#include <stdio.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

static double now_ms(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec * 1e3 + (double)now.tv_nsec / 1e6;
}

static double to_ms(struct timeval time)
{
    return (double)time.tv_sec * 1e3 + (double)time.tv_usec / 1e3;
}

int main(int argc, char **argv)
{
    if (argc < 3) {
        (void)fputs("usage: measure RESULT COMMAND...\n", stderr);
        return 2;
    }

    double start = now_ms();
    pid_t child = fork();
    if (child == 0) {
        execvp(argv[2], argv + 2);
        perror(argv[2]);
        _exit(127);
    }

    int status = 0;
    struct rusage usage;
    if (child < 0 || wait4(child, &status, 0, &usage) < 0) {
        perror("measure");
        return 1;
    }
    double elapsed = now_ms() - start;

    FILE *result = fopen(argv[1], "w");
    if (!result) {
        perror(argv[1]);
        return 1;
    }
    (void)fprintf(result, "%.3f %.3f %ld\n", elapsed, to_ms(usage.ru_utime) + to_ms(usage.ru_stime),
                  usage.ru_maxrss);
    return fclose(result) == 0 && WIFEXITED(status) ? WEXITSTATUS(status) : 1;
}
