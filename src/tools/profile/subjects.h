/* What is sampled: a command, processes with their descendants, a thread, a cgroup, or all. */
#pragma once

#include "base/vec.h"
#include "target/inferior.h"

/* Set one of the first four, or none for all processes of our PID namespace. */
struct st_subject_choice {
    char *const *command; /* it ends with NULL */
    st_u32s pids;
    uint32_t tid;
    const char *cgroup;  /* a folder of cgroup v2, or a path as /proc/PID/cgroup has it */
    bool diverts_output; /* the command's, to standard error */
};

/* A zeroed one may be closed. */
struct st_subjects {
    const struct st_subject_choice *choice;
    ST_VEC(struct st_inferior) inferiors; /* the command, the pids, or the thread's process */
    int cgroup_fd;
    uint64_t cgroup_id; /* 0 unless the subject is a cgroup */
};

/* Finds the subjects, or forks the command, which then waits for st_inferior_release. */
bool st_subjects_open(struct st_subjects *subjects, const struct st_subject_choice *choice,
                      struct st_error *err);

/* Returns what st_inferior_close does for a command; else -1. */
int st_subjects_close(struct st_subjects *subjects);

/* The command, or NULL. */
ST_INLINE struct st_inferior *st_subjects_command(const struct st_subjects *subjects)
{
    return subjects->choice->command ? subjects->inferiors.items : NULL;
}

/* Replaces `pids` with the processes that belong to the subjects now, parents first. */
bool st_subjects_list(const struct st_subjects *subjects, st_u32s *pids, struct st_error *err);
