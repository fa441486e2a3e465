#include "tools/profile/perf_event.h"

#include <sys/syscall.h>
#include <unistd.h>

#include "base/must.h"
#include "base/scan.h"
#include "io/file.h"
#include "procfs/host.h"

#define ONLINE_LIST "/sys/devices/system/cpu/online"

void st_close_all(st_fds *fds)
{
    ST_VEC_EACH (fd, fds) {
        close(*fd);
    }
    st_vec_free(fds);
}

struct perf_event_attr st_perf_silent_event(void)
{
    return (struct perf_event_attr){
        .size = sizeof(struct perf_event_attr),
        .type = PERF_TYPE_SOFTWARE,
        .config = PERF_COUNT_SW_DUMMY,
        .sample_type = PERF_SAMPLE_TID | PERF_SAMPLE_TIME | PERF_SAMPLE_CPU,
        .sample_id_all = 1,
        .disabled = 1,
        .exclude_kernel = 1,
        .use_clockid = 1,
        .clockid = CLOCK_MONOTONIC,
    };
}

int st_perf_open(const struct perf_event_attr *attr, int tid, int cpu)
{
    return (int)syscall(SYS_perf_event_open, attr, tid, cpu, -1, PERF_FLAG_FD_CLOEXEC);
}

int st_perf_open_on_cgroup(const struct perf_event_attr *attr, int folder, int cpu)
{
    return (int)syscall(SYS_perf_event_open, attr, folder, cpu, -1,
                        PERF_FLAG_FD_CLOEXEC | PERF_FLAG_PID_CGROUP);
}

bool st_perf_is_possible(const struct perf_event_attr *attr)
{
    int fd = st_perf_open(attr, 0, -1);
    return fd >= 0 && close(fd) == 0;
}

/*
 * The cycle counter would give samples of unequal weight: at a fixed period they follow the clock
 * rate, and at a fixed frequency the kernel keeps changing the period.
 */
void st_perf_choose_ticks(struct perf_event_attr *attr, const struct st_sampling *sampling)
{
    attr->type = PERF_TYPE_SOFTWARE;
    attr->config = PERF_COUNT_SW_CPU_CLOCK;
    attr->sample_period = st_period_ns(sampling);
}

bool st_perf_fail(struct st_error *err, int tid)
{
    int code = errno;
    if (code == EMFILE) {
        return st_fail_errno(err, "each thread needs a descriptor per processor (ulimit -Hn)");
    }
    if (code != EACCES && code != EPERM) {
        return st_fail_errno(err, "perf_event_open");
    }

    long paranoia = st_kernel_setting("perf_event_paranoid", 2);
    long most = tid == ST_ANY_TASK ? 0 : 2;
    if (tid > 0 && paranoia <= most) {
        return st_fail_as(err, code,
                          "sampling thread %d is not permitted: it needs CAP_PERFMON, "
                          "or to be run by the same user",
                          tid);
    }
    return st_fail_as(err, code,
                      "perf_event_open is not permitted: it needs CAP_PERFMON, or "
                      "kernel.perf_event_paranoid at %ld or less (it is %ld), and a seccomp "
                      "profile that allows it",
                      most, paranoia);
}

/* The list reads like "0-3,6". */
bool st_online_processors(st_u32s *cpus, struct st_error *err)
{
    ST_AUTO_FREE st_bytes text = {0};
    if (!st_read_whole(ONLINE_LIST, ST_MIB, &text, err)) {
        return false;
    }

    struct st_slice list = {(const char *)text.items, text.count};
    for (uint64_t first; st_scan_decimal(&list, &first); st_scan_literal(&list, ",")) {
        uint64_t last = first;
        if (st_scan_literal(&list, "-")) {
            st_scan_decimal(&list, &last);
        }
        for (uint64_t cpu = first; cpu <= last; cpu++) {
            st_vec_add(cpus, (uint32_t)cpu);
        }
    }
    return cpus->count > 0 || st_fail(err, ONLINE_LIST ": no processor is listed");
}
