/*
 * Private to async/snapshot/: the state of one snapshot.
 *
 * frames.c unwinds the threads. roots.c follows variables by their types, and search.c sifts
 * memory; both propose candidates, tasks.c among them those of the runtimes that it knows.
 * parked.c finds what optimized code hides in frames.
 * running.c tells which candidates the threads are polling, and awaits.c grows a tree from each.
 * locks.h tells who holds what, and flatten.c writes the result.
 */
#pragma once

#include "rust/values.h"

#define ST_NONE UINT32_MAX

/* A frame of a thread's stack. */
struct st_machine_frame {
    struct st_frame frame;
    struct st_code_range code;
};

struct st_frame_variable {
    struct st_slice name;
    struct st_rust_value value;
    uint32_t line; /* of its declaration */
    bool is_whole; /* or else the pieces that are lost read as zero */
};

/* A function that is active, perhaps inlined. Those of a thread are side by side, outermost first.
 */
struct st_async_frame {
    struct st_rust_type *future; /* the one that it polls, or NULL */
    uint64_t addr;               /* of that future, or 0 */
    uint32_t thread;
    uint32_t machine_frame;
    uint32_t level; /* of inlining */
    uint32_t first_variable;
    uint32_t variable_count;

    /* An anchor polls a coroutine, or a future of the user's. Those of libraries may be executors.
     */
    bool is_anchor;
    bool is_task;         /* its future is the outermost of a task */
    uint32_t next_anchor; /* or the end of the thread's frames */
    uint32_t node;        /* or ST_NONE */

    /* st_name_frames sets these. */
    const char *name;
    const char *file;
    uint32_t line;
    bool is_users; /* its code is no library's */
};

struct st_async_stack {
    uint32_t first; /* in the frames */
    uint32_t first_anchor;
    uint32_t end;
    struct st_address_range live;
    uint64_t bottom; /* what lies between this and the live part is dead stack */
    const char *place;
    struct st_stop stop; /* why its walk ended */
};

/* A stack in a process has a known root. That of a kernel or a bare machine ends anywhere. */
ST_INLINE bool st_is_cut(const struct st_async_target *target, const struct st_async_stack *stack)
{
    return target->is_process && stack->stop.reason != ST_STOP_OUTERMOST;
}

/* What a candidate's tree must be like, for us to believe it. */
enum st_proof {
    ST_PROOF_NONE,
    ST_PROOF_SOUND,   /* nothing in it is corrupt */
    ST_PROOF_STARTED, /* also, a coroutine in it is suspended, and so cannot be a moved-out copy */
};

enum st_task_state {
    ST_NOT_A_TASK,
    ST_TASK_IDLE,
    ST_TASK_RUNNING,
    ST_TASK_MAY_RUN, /* its runtime does not tell */
};

struct st_root_candidate {
    struct st_rust_value value;
    const struct st_task_layout *shape; /* these two are for a task */
    uint64_t header;
    uint64_t order;  /* among the roots */
    uint32_t thread; /* whose variable it is, or ST_NONE */
    uint32_t holder; /* the node that keeps it in a local, or ST_NONE */
    uint8_t proof;
    uint8_t task;
    bool is_late; /* it waits until the running futures have their nodes */
    bool is_cancelled;
    bool is_guess; /* only a search found it */
};

struct st_snapshot_node {
    struct st_rust_value value; /* a sync frame has no type */
    const struct st_rust_variant *variant;
    const char *note;
    uint32_t parent; /* these two may be ST_NONE */
    uint32_t frame;
    uint32_t child_count;
    uint32_t before_in_zone; /* see awaits.c */
    uint8_t state;
    uint8_t edge;
    uint8_t fault;
    bool is_task;
    bool may_be_dropped; /* by whoever keeps it, polls it or has aborted it */
    bool is_in_zone;
    bool is_reference; /* to a future that has its own node elsewhere */
};

struct st_snapshot_root {
    uint32_t node;
    uint32_t thread;
    uint64_t order;
};

/* How a value was come by, besides the ST_PART_ flags. */
enum {
    ST_VIA_FRAME = 1 << 8,  /* it is in a frame's variable itself */
    ST_VIA_FUTURE = 1 << 9, /* a future has it */
    ST_VIA_PIN = 1 << 10,   /* a Pin points at it */
    ST_VIA_OPEN = 1 << 11,  /* it is a future, and only its parts are of interest */
    ST_VIA_AWAIT = 1 << 12, /* it is awaited, and so a future whatever its type */
};

struct st_work_item {
    struct st_rust_value value;
    uint32_t thread;
    uint32_t holder;
};

/* A future that is yet to get its node. */
struct st_pending_child {
    struct st_rust_value value;
    uint32_t parent;
    uint32_t frame; /* its own, or ST_NONE */
    uint32_t above; /* that of its nearest running ancestor, or ST_NONE */
    uint8_t edge;
    uint8_t fault;
};

struct st_snapshot {
    const struct st_async_target *target;
    struct st_async_tree *tree;
    struct st_value_reader reader;
    bool out_of_memory;
    uint64_t steps_left;

    struct st_async_stack *stacks; /* per thread */
    ST_VEC(struct st_machine_frame) machine_frames;
    ST_VEC(struct st_async_frame) frames;
    ST_VEC(struct st_frame_variable) variables;
    struct st_map running; /* a future's key to its frame, plus one */

    ST_VEC(struct st_work_item) work;
    struct st_map seen;
    ST_VEC(struct st_root_candidate) candidates;
    st_rust_values unowned; /* statics, jobs and results of tasks, if they may have guards */
    struct st_map shapes;   /* see tasks.c */
    struct st_map tasks;    /* a header's address to its node plus one, or to ST_NONE */

    ST_VEC(struct st_snapshot_node) nodes;
    ST_VEC(struct st_snapshot_root) roots;
    st_u64s links;       /* st_sort_item(parent, child), in the children's order */
    struct st_map zones; /* see awaits.c */
    ST_VEC(struct st_pending_child) children;
    st_rust_values parts; /* working room */
    struct st_buffer text;
};

/* A child can have its parent's address, so it takes the type to tell futures apart. */
ST_INLINE uint64_t st_value_key(struct st_rust_value value)
{
    return value.addr ^
           (value.type->identity ? value.type->identity : st_rust_identity(value.type));
}

ST_INLINE bool st_same_type(struct st_rust_type *a, struct st_rust_type *b)
{
    return a == b || (a && b && a->size == b->size && st_rust_identity(a) == st_rust_identity(b));
}

/* Pushes onto one of the snapshot's vectors. */
#define st_walker_push(snapshot, vec, ...)                                                         \
    (st_vec_push(&(snapshot)->vec, __VA_ARGS__) || !((snapshot)->out_of_memory = true))

/* False once the work is past all measure, or memory is out. */
ST_INLINE bool st_snapshot_step(struct st_snapshot *self)
{
    self->steps_left -= self->steps_left > 0;
    return self->steps_left > 0 && !self->out_of_memory && !self->reader.memory.out_of_memory;
}

/* Appends to self->parts. */
ST_INLINE enum st_fault st_snapshot_parts(struct st_snapshot *self, struct st_rust_value value,
                                          uint8_t reach)
{
    return st_value_parts(&self->reader, value,
                          &(struct st_parts_request){reach, SIZE_MAX, &self->parts});
}

/* Moves self->text into the tree's arena. */
const char *st_snapshot_text(struct st_snapshot *self);

/* Makes self->text a finding. */
void st_add_finding(struct st_snapshot *self);

/* frames.c */
void st_unwind_threads(struct st_snapshot *self);
void st_note_cut_stacks(struct st_snapshot *self);
void st_name_frames(struct st_snapshot *self, uint32_t first, uint32_t end);

/* roots.c */
void st_queue_variables(struct st_snapshot *self);
void st_queue_node_parts(struct st_snapshot *self, uint32_t index);
void st_add_work_item(struct st_snapshot *self, struct st_work_item item);
void st_follow_work_items(struct st_snapshot *self);

/* tasks.c: the first tells whether a word would mark a task's header, and where in that it is. */
bool st_marks_task(struct st_snapshot *self, uint64_t word, uint64_t *offset);
bool st_may_have_tasks(const struct st_async_target *target);
bool st_propose_task(struct st_snapshot *self, uint64_t header, bool is_scan_hit);
void st_queue_task_links(struct st_snapshot *self, const struct st_root_candidate *task);
void st_follow_waker(struct st_snapshot *self, struct st_work_item waker);
void st_note_task_handles(struct st_snapshot *self);

/* search.c */
void st_scan_heap(struct st_snapshot *self, st_u64s *scan_hits);
void st_propose_scanned_tasks(struct st_snapshot *self, const st_u64s *scan_hits);
void st_propose_scanned_boxes(struct st_snapshot *self, const st_u64s *scan_hits);

/* running.c */
void st_bind_candidates(struct st_snapshot *self, size_t first, size_t end);
void st_match_children(struct st_snapshot *self, size_t first, uint32_t above);
void st_list_running_children(struct st_snapshot *self, uint32_t index);
void st_continue_running(struct st_snapshot *self, uint32_t index);
void st_add_physical_stacks(struct st_snapshot *self);

/* awaits.c */
uint32_t st_node_of(const struct st_snapshot *self, struct st_rust_value value);
uint32_t st_add_node(struct st_snapshot *self, struct st_snapshot_node node);
void st_list_futures(struct st_snapshot *self, struct st_rust_value value, uint32_t parent);
void st_add_root(struct st_snapshot *self, const struct st_root_candidate *candidate,
                 uint32_t frame);
size_t st_score_root(struct st_snapshot *self, const struct st_root_candidate *candidate);

/* parked.c */
void st_add_parked_root(struct st_snapshot *self);

/* locks.c */
void st_explain_locks(struct st_snapshot *snapshot);

/* flatten.c */
void st_write_tree(struct st_snapshot *self);
