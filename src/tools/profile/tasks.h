/* The threads and processes of a profile, with their names and their code as it is right now. */
#pragma once

#include "tools/profile/events.h"
#include "tools/profile/generated.h"
#include "tools/profile/segments.h"
#include "unwind/memo.h"

#define ST_TASK_NAME_SIZE 16

struct st_recorded_frame {
    uint64_t pc;
    uint32_t location;
    uint32_t call;
    bool may_change; /* the same pc may have another location next time */
};

/* What the recorder keeps of a thread. It is void once a version differs. */
struct st_task_record {
    ST_VEC(struct st_recorded_frame) frames; /* of its last user stack, outermost first */
    uint32_t root;                           /* the call that they stand on */
    uint32_t thread;                         /* in the profile */
    uint32_t restarts;                       /* of the profile */
    uint64_t code_version;
    uint64_t names_version;

    uint64_t counted_ns; /* its waits are counted up to here */
    uint64_t woken_ns;   /* when it was last seen to be woken, and by whom */
    uint32_t waker_thread;
    uint32_t waker_call;
};

/* A thread. The one whose tid is the pid stands for the process too. */
struct st_task {
    uint32_t tid;
    char name[ST_TASK_NAME_SIZE];
    bool awaits_exec; /* it is still a copy of the profiler */
    bool is_in_exec;  /* and has mapped nothing yet */
    bool is_stale;    /* /proc knows better */
    bool is_gone;
    bool is_watched;       /* its changes are reported */
    bool is_starting;      /* no sample has been in its code since its exec */
    struct st_vmas code;   /* the owner of each is a struct st_segment */
    uint64_t code_version; /* no two states of any task's code have the same */

    struct st_task_record record;
    struct st_walk_memo memo;
    uint64_t memo_version;    /* of the code that the memo is for */
    atomic_bool is_memo_busy; /* two readers may each have a sample of the thread */

    /* The rest is private. */
    uint64_t born_ns;               /* 0 if it was there before us */
    uint64_t read_ns;               /* when /proc was last asked */
    struct st_generator *generator; /* NULL until it is needed */
    struct st_generator *inherited;
};

/* Set the first three, and zero the rest. */
struct st_tasks {
    struct st_segments *segments;
    struct st_generators *generators;
    bool is_replay;     /* /proc says nothing of these tasks */
    uint64_t exec_ns;   /* of the latest exec */
    bool has_heap_code; /* some process has made a part of its brk heap executable */
    uint64_t code_version;
    uint64_t names_version; /* it changes when any task's name or identity does */
    ST_VEC(struct st_task *) all;
    struct st_map by_tid;

    /* The kernel takes the events from a process whose exec changes its user, group or
     * capabilities. */
    st_u32s unwatched;

    st_u32s neighbours; /* a living process for each view of the files */
    uint64_t neighbours_ns;
};

void st_tasks_free(struct st_tasks *tasks);

/* Notes a child of ours that is about to run the command. */
void st_tasks_await_exec(struct st_tasks *tasks, uint32_t pid);

/* Has a process read from /proc again when it is next needed. */
void st_tasks_doubt(struct st_tasks *tasks, uint32_t pid);

/* The task. One that no change has told of is read from /proc. It lasts until the next sweep. */
struct st_task *st_tasks_get(struct st_tasks *tasks, uint32_t pid, uint32_t tid);

/* The same where the process is not known. Only its `record` may be used. */
struct st_task *st_tasks_peek(struct st_tasks *tasks, uint32_t tid);

/* Reads the code again if that may explain an address: the kernel does not report an mremap. */
void st_tasks_look_for(struct st_tasks *tasks, struct st_task *process, uint64_t runtime_addr,
                       uint64_t time_ns);

/* What knows the process's generated code. */
struct st_generator *st_tasks_generator(struct st_tasks *tasks, struct st_task *process);

void st_tasks_apply(struct st_tasks *tasks, const struct st_change *change);

/* Forgets the tasks that had ended by the sweep before, whose last samples have since been read. */
void st_tasks_sweep(struct st_tasks *tasks);
