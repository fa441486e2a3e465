/* The BPF back end: it loads bpf/sampler.c, and tells that what to sample. */
#pragma once

#include "tools/profile/lane.h"
#include "tools/profile/perf_event.h"
#include "tools/profile/subjects.h"

struct st_bpf;

typedef ST_VEC(struct st_bpf_open_wait) st_open_waits;

/*
 * Loads the programs, and completes the sampling. It returns NULL, with a reason that says what is
 * missing, wherever BPF cannot be used. Processes are sampled only once st_bpf_follow names them.
 */
struct st_bpf *st_bpf_open(struct st_sampling *sampling, const struct st_subjects *subjects,
                           struct st_error *err);
void st_bpf_close(struct st_bpf *bpf); /* NULL is fine */

/* Samples a process, and all that it starts from now on. */
void st_bpf_follow(struct st_bpf *bpf, uint32_t pid);

/* Whether a process is among those, or was when it ended. Always true for a cgroup, and for all. */
bool st_bpf_follows(const struct st_bpf *bpf, uint32_t pid);

/* Starts the ticks. */
bool st_bpf_start(struct st_bpf *bpf, struct st_error *err);

st_lanes *st_bpf_lanes(struct st_bpf *bpf);

/* It becomes readable when a lane is filling up, until st_bpf_answer_doorbell. */
int st_bpf_doorbell(const struct st_bpf *bpf);
void st_bpf_answer_doorbell(struct st_bpf *bpf);

/* Has more copied of the stacks whose end is not known. */
void st_bpf_copy_more(struct st_bpf *bpf);

/* Has pointers into the brk heap sent too, since they may be return addresses. */
void st_bpf_expect_heap_code(struct st_bpf *bpf);

/* For --wall: replaces the list with the followed threads that are off their processor. */
void st_bpf_list_waits(struct st_bpf *bpf, st_open_waits *waits);

/* Since the start. */
struct st_perf_losses st_bpf_count_losses(const struct st_bpf *bpf);

void st_bpf_stop_ticks(struct st_bpf *bpf);
void st_bpf_detach(struct st_bpf *bpf);
