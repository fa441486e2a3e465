/* The BPF back end: it loads bpf/sampler.c, and reads the samples that this sends. */
#pragma once

#include "tools/profile/perf_event.h"

struct st_bpf;

/*
 * Starts to sample a process with all that it starts, or with 0 our whole PID namespace.
 * It returns NULL, with a reason that says what is missing, wherever BPF cannot be used.
 * Otherwise it sets the chain_limit to the number of user frames that it follows.
 */
struct st_bpf *st_bpf_start(struct st_sampling *sampling, uint32_t pid, struct st_error *err);
void st_bpf_close(struct st_bpf *bpf); /* NULL is fine */

/* It becomes readable when the ring buffer is filling up. */
int st_bpf_fd(const struct st_bpf *bpf);

/* Delivers the samples that have arrived. */
void st_bpf_read(struct st_bpf *bpf, const struct st_listener *listener);

/* Ends the sampling. */
struct st_perf_losses st_bpf_stop(struct st_bpf *bpf);
