/* Opening perf events, for both back ends. */
#pragma once

#include <linux/perf_event.h>

#include "tools/profile/events.h"

#define ST_ANY_TASK (-1)

typedef ST_VEC(int) st_fds;

struct st_perf_losses {
    uint64_t records;      /* that found their ring full */
    uint64_t unsampled_ns; /* processor time in which no sample was even taken */
};

void st_close_all(st_fds *fds);

/* An event that counts nothing, switched off, with the clock and the layout of our records. */
struct perf_event_attr st_perf_silent_event(void);

/* Makes it tick at equal steps of processor time. */
void st_perf_choose_ticks(struct perf_event_attr *attr, const struct st_sampling *sampling);

/* Whether such an event can be opened on our own task. If not, errno says why. */
bool st_perf_is_possible(const struct perf_event_attr *attr);

/* A descriptor, or -1 with errno set. */
int st_perf_open(const struct perf_event_attr *attr, int tid, int cpu);
int st_perf_open_on_cgroup(const struct perf_event_attr *attr, int folder, int cpu);

/* Turns errno after st_perf_open into a message that says what to change. It returns false. */
bool st_perf_fail(struct st_error *err, int tid);

/* Appends the numbers of the processors that are on. */
bool st_online_processors(st_u32s *cpus, struct st_error *err);
