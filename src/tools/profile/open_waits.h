/*
 * The waits that have not ended, with the BPF back end. The kernel lists the threads with their
 * registers, and we unwind their stacks where they lie. A second list proves that they stood still.
 * A thread that has run in between has ended its wait, and reports that itself.
 */
#pragma once

#include "tools/profile/bpf.h"
#include "tools/profile/frames.h"

/* Delivers a sample for each wait that was open in an earlier list, and is so still. */
void st_report_open_waits(struct st_bpf *bpf, const st_open_waits *earlier, struct st_tasks *tasks,
                          const struct st_sampling *sampling, const struct st_listener *listener);
