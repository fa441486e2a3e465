/*
 * A whole profiler on libbpf and libsymtrail. It prints one folded stack for each sample.
 *
 *     make && sudo ./profiler sampler.bpf.o COMMAND... >out.folded
 */
#include <bpf/libbpf.h>
#include <err.h>
#include <linux/perf_event.h>
#include <signal.h>
#include <stdio.h>
#include <symtrail/symtrail.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include "sample.h"

#define USER_DEPTH 256

static struct symtrail_source *process;
static struct symtrail_source *kernel; /* NULL where its addresses are hidden */

static void print_frames(const struct symtrail_frame *frame)
{
    if (frame->caller) {
        print_frames(frame->caller);
    }
    printf(";%s", frame->function ? frame->function : "[unknown]");
}

static void print_stack(struct symtrail_source *source, const uint64_t *addresses, size_t count,
                        uint32_t flags)
{
    struct symtrail_result results[USER_DEPTH];
    symtrail_lookup(source, addresses, count, flags, results);
    while (count > 0) {
        print_frames(&results[--count].frame);
    }
}

static int on_sample(void *name, void *data, size_t size)
{
    (void)size;
    const struct sample *in = data;
    struct symtrail_sample user = {in->pc, in->sp, in->fp, in->link, in->stack, in->stack_size};
    uint64_t addresses[USER_DEPTH];
    size_t count = USER_DEPTH;
    int status = symtrail_unwind(process, &user, addresses, &count);
    printf("%s%s", (const char *)name, status == 0 ? "" : ";[incomplete]");
    print_stack(process, addresses, count, 0);

    /* The kernel's first address is the interrupted one, and the others are return addresses. */
    if (kernel && in->kernel_size > 0) {
        const uint64_t *chain = (const uint64_t *)in->kernel;
        print_stack(kernel, chain + 1, (size_t)in->kernel_size / 8 - 1, SYMTRAIL_RETURN_ADDRESSES);
        print_stack(kernel, chain, 1, 0);
    }
    puts(" 1");
    return 0;
}

/* The command waits until it is sampled. */
static pid_t start(char **command)
{
    pid_t pid = fork();
    if (pid == 0) {
        (void)raise(SIGSTOP);
        execvp(command[0], command);
        err(127, "%s", command[0]);
    }
    if (pid < 0 || waitpid(pid, NULL, WUNTRACED) != pid) {
        err(1, "cannot start %s", command[0]);
    }
    return pid;
}

int main(int argc, char **argv)
{
    struct bpf_object *object = argc > 2 ? bpf_object__open(argv[1]) : NULL;
    if (!object || bpf_object__load(object) != 0) {
        errx(2, "usage, as root: profiler sampler.bpf.o COMMAND...");
    }
    struct ring_buffer *ring = ring_buffer__new(bpf_object__find_map_fd_by_name(object, "samples"),
                                                on_sample, argv[2], NULL);

    pid_t pid = start(argv + 2);
    struct perf_event_attr ticks = {.type = PERF_TYPE_SOFTWARE, .config = PERF_COUNT_SW_CPU_CLOCK};
    ticks.size = sizeof ticks;
    ticks.sample_period = 1001001; /* nanoseconds */
    ticks.inherit = ticks.inherit_thread = 1;
    int event = (int)syscall(SYS_perf_event_open, &ticks, pid, -1, -1, 0);
    struct bpf_link *link =
        bpf_program__attach_perf_event(bpf_object__find_program_by_name(object, "on_tick"), event);

    struct symtrail *symbolizer = symtrail_new(NULL, NULL);
    process = symbolizer ? symtrail_open_process(symbolizer, pid, NULL) : NULL;
    kernel = symbolizer ? symtrail_open_kernel(symbolizer, NULL, NULL) : NULL;
    if (!ring || !link || !process) {
        kill(pid, SIGKILL);
        errx(1, "cannot sample %s", argv[2]);
    }

    kill(pid, SIGCONT);
    while (waitpid(pid, NULL, WNOHANG) == 0) {
        ring_buffer__poll(ring, 10);
    }
    ring_buffer__consume(ring);
    return 0;
}
