/*
 * Private to async/snapshot/: the state of one snapshot while it is being taken.
 *
 * frames.c unwinds the threads. Two files then propose candidates for roots: roots.c follows
 * variables by their types and the tasks of the runtimes in rust/runtimes/, and heap_scan.c
 * searches memory. parked.c finds a future that optimized code hides in a frame.
 * running.c tells which candidates the threads are polling, and awaits.c builds a tree from each.
 *
 * threads.c and leaves.c then read what each thread does and each future waits for. graph/ tells
 * who holds those things and which waits never end, and stalls.c finds the other causes of a hang.
 * flatten.c writes the result.
 */
#pragma once

#include "rust/runtimes/crate.h"
#include "rust/runtimes/task.h"
#include "rust/scopes.h"
#include "tools/async/snapshot.h"

#define ST_NONE UINT32_MAX

/* A walk of many tasks mostly waits for memory, so its loops ask for that so many turns ahead. */
#define ST_TURNS_AHEAD 6

/* A frame of a thread's stack. */
struct st_machine_frame {
    struct st_frame frame;
    struct st_code_range code;
    const struct st_rust_module *module; /* NULL outside Rust */
    struct st_rust_scope scope;
};

struct st_frame_variable {
    struct st_slice name;
    struct st_rust_value value;
    uint32_t line; /* of its declaration */
    bool is_whole; /* or else the pieces that are lost read as zero */
};

/* An active function, perhaps inlined. Those of a thread are side by side, outermost first. */
struct st_async_frame {
    struct st_rust_type *future; /* the one that it polls, or NULL */
    uint64_t addr;               /* of that future, or 0 */
    uint32_t thread;
    uint32_t machine_frame;
    uint32_t level; /* of inlining */
    uint32_t first_variable;
    uint32_t variable_count;

    /*
     * An anchor is a frame that must get a node: it polls a coroutine, or a future of the user's.
     * Other futures of libraries may be executors.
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
    uint64_t bottom;     /* what lies between this and the live part is dead stack */
    struct st_stop stop; /* why its walk ended */

    /* threads.c sets these. */
    unsigned activity;                     /* the st_activity of all its frames */
    uint32_t job_frame;                    /* with ST_RUNS_JOB, the one that calls the job */
    const struct st_known_call *lock_call; /* if the user's code waits for a lock; or NULL */
    uint32_t root_count;
    uint32_t root; /* the node of one of those, if possible a task */
    uint32_t leaf; /* the node of its innermost frame that has one, or ST_NONE */

    uint64_t lock_key; /* of the lock that it is blocked on for as long as that takes, or 0 */
    bool is_deadlocked;
};

ST_INLINE bool st_is_on_stack(const struct st_async_stack *stack, uint64_t addr)
{
    return addr >= stack->live.start && addr < stack->live.end;
}

/* A stack in a process has a known root. That of a kernel or a bare machine ends anywhere. */
ST_INLINE bool st_is_cut(const struct st_snapshot_input *input, const struct st_async_stack *stack)
{
    return input->is_process && stack->stop.reason != ST_STOP_OUTERMOST;
}

/* What a candidate's tree must be like to be kept. */
enum st_proof {
    ST_PROOF_NONE,
    ST_PROOF_SOUND,   /* nothing in it is corrupt */
    ST_PROOF_STARTED, /* also, a coroutine in it is suspended, and so cannot be a moved-out copy */
};

struct st_root_candidate {
    struct st_rust_value value;
    const struct st_task_layout *layout; /* these two are for a task */
    uint64_t header;
    uint64_t order;  /* among the roots */
    uint32_t thread; /* whose variable it is, or ST_NONE */
    uint32_t holder; /* the node that keeps it in a local, or ST_NONE */
    uint8_t proof;
    uint8_t task;
    bool is_late; /* it waits until the running futures have their nodes */
    bool is_cancelled;
    bool is_woken;
    bool lacks_waker;
    bool is_guess; /* only a search found it */
};

struct st_snapshot_node {
    struct st_rust_value value; /* a sync frame has no type */
    const struct st_rust_variant *variant;
    const char *note;
    uint32_t parent; /* these two may be ST_NONE */
    uint32_t frame;
    uint32_t child_count;
    uint32_t before_in_bucket; /* see awaits.c */
    uint8_t state;
    uint8_t edge;
    uint8_t fault;
    bool is_task;
    bool may_be_dropped; /* by whoever keeps it, polls it or has aborted it */
    bool is_in_bucket : 1;
    bool has_read_wait : 1;
    bool is_reference; /* to a future that has its own node elsewhere */
};

struct st_snapshot_root {
    uint32_t node;
    uint32_t thread;
    uint64_t order;

    /* The rest may be zero. */
    const struct st_task_layout *layout;
    uint64_t header;
    uint64_t task_id;
    uint32_t keeper;       /* plus one: the node that surely owns it, and does not await it */
    uint32_t needs_thread; /* plus one: the only one that can poll it, if that is blocked */
    uint8_t task_state;    /* an enum st_async_task_state */
    bool lacks_waker;
};

ST_INLINE uint32_t st_keeper_of(const struct st_snapshot_root *root)
{
    return root->keeper ? root->keeper - 1 : ST_NONE;
}

/* A wait for a resource. */
struct st_node_demand {
    struct st_demand demand;
    struct st_wait *wait;
    uint32_t node;
    uint32_t first_task; /* in awaited_tasks */
    uint32_t task_count;
    bool is_exact; /* nothing else can end it, unless the node has more waits */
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
    const struct st_snapshot_input *input;
    struct st_async_tree *tree;
    struct st_value_reader reader;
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
    struct st_map tasks;    /* a header's address to its node plus one, or to ST_NONE */
    st_u64s nearby_tasks;   /* most of those addresses again; see roots.c */

    ST_VEC(struct st_snapshot_node) nodes;
    ST_VEC(struct st_snapshot_root) roots;
    st_u64s links;         /* st_sort_item(parent, child), in the children's order */
    struct st_map buckets; /* see awaits.c */
    ST_VEC(struct st_pending_child) children;
    st_rust_values parts; /* working room */
    struct st_buffer text;

    struct st_member_paths paths;
    struct st_leaf_search *leaves;
    ST_VEC(struct st_wait *) waits; /* by node, each in the tree's arena; empty if none is wanted */
    ST_VEC(struct st_node_demand) demands;
    bool has_dead_end;          /* a wait for something that can never finish */
    st_u64s awaited_tasks;      /* their headers */
    struct st_map wait_names;   /* by type */
    struct st_map static_names; /* by a value's key */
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

ST_INLINE bool st_is_reference(const struct st_rust_type *type)
{
    return type->access == ST_RUST_SHARED || type->access == ST_RUST_UNIQUE;
}

/* Adds a key to a map that serves as a set. False if it was there. */
ST_INLINE bool st_set_add(struct st_map *set, uint64_t key)
{
    return !st_map_get(set, key) && st_must(st_map_put(set, key, 1));
}

/* Counts one step of work. False once there have been too many. */
ST_INLINE bool st_snapshot_step(struct st_snapshot *self)
{
    self->steps_left -= self->steps_left > 0;
    return self->steps_left > 0;
}

/* Appends to self->parts. */
ST_INLINE enum st_fault st_snapshot_parts(struct st_snapshot *self, struct st_rust_value value,
                                          uint8_t reach)
{
    return st_value_parts(&self->reader, value,
                          &(struct st_parts_request){reach, SIZE_MAX, &self->parts});
}

/* Moves self->text into the tree's arena. */
ST_INLINE const char *st_snapshot_text(struct st_snapshot *self)
{
    return st_async_tree_take(self->tree, &self->text);
}

/* Makes self->text a finding. */
ST_INLINE void st_add_finding(struct st_snapshot *self)
{
    st_vec_add(&self->tree->findings, st_snapshot_text(self));
}

ST_INLINE const struct st_machine_frame *st_machine_frame_of(const struct st_snapshot *self,
                                                             const struct st_async_frame *frame)
{
    return &self->machine_frames.items[frame->machine_frame];
}

/* A frame's function, or NULL. Unlike its name, this needs no line table. */
ST_INLINE const struct st_rust_call *st_call_of(const struct st_snapshot *self,
                                                const struct st_async_frame *frame)
{
    const struct st_rust_scope *scope = &st_machine_frame_of(self, frame)->scope;
    return frame->level < scope->call_count ? &scope->calls[frame->level] : NULL;
}

/* frames.c */
void st_unwind_threads(struct st_snapshot *self);
void st_note_cut_stacks(struct st_snapshot *self);
void st_name_frames(struct st_snapshot *self, uint32_t first, uint32_t end);

/* roots.c */
void st_queue_variables(struct st_snapshot *self);
void st_queue_node_parts(struct st_snapshot *self, uint32_t index);
void st_add_work_item(struct st_snapshot *self, struct st_work_item item);
void st_follow_work_items(struct st_snapshot *self);
bool st_propose_task(struct st_snapshot *self, uint64_t header, bool is_scan_hit);
void st_queue_task_links(struct st_snapshot *self, const struct st_root_candidate *task);

/* untyped.c */
void st_add_untyped_tasks(struct st_snapshot *self, const st_u64s *scan_hits);

/* heap_scan.c */
const struct st_async_stack *st_stack_around(const struct st_snapshot *self, uint64_t addr);
void st_propose_scanned_tasks(struct st_snapshot *self, const st_u64s *scan_hits);
void st_propose_scanned_boxes(struct st_snapshot *self, const st_u64s *scan_hits);

/* running.c */
void st_bind_candidates(struct st_snapshot *self, size_t first, size_t end);
void st_match_children(struct st_snapshot *self, size_t first, uint32_t above);
void st_list_running_children(struct st_snapshot *self, uint32_t index);
void st_continue_running(struct st_snapshot *self, uint32_t index);
void st_add_physical_stacks(struct st_snapshot *self);
void st_add_stack_root(struct st_snapshot *self, uint32_t thread, uint32_t first_frame);

/* awaits.c */
void st_prefetch_task(struct st_snapshot *self, uint64_t header, uint64_t size);
uint32_t st_node_of(const struct st_snapshot *self, struct st_rust_value value);
uint32_t st_add_node(struct st_snapshot *self, struct st_snapshot_node node);
void st_list_futures(struct st_snapshot *self, struct st_rust_value value, uint32_t parent);
void st_add_root(struct st_snapshot *self, const struct st_root_candidate *candidate,
                 uint32_t frame);
size_t st_score_root(struct st_snapshot *self, const struct st_root_candidate *candidate);

/* parked.c */
void st_add_parked_root(struct st_snapshot *self);

/* lookup.c */
struct st_snapshot_root *st_root_above(struct st_snapshot *self, uint32_t node);
uint32_t st_node_of_task(const struct st_snapshot *self, uint64_t header);
const char *st_thread_name(const struct st_snapshot *self, uint32_t thread);

/* That of the nearest function of the user's at or above a node, or else of its task. */
const char *st_future_name(struct st_snapshot *self, uint32_t index);

/* threads.c */
void st_read_activities(struct st_snapshot *self);

/* Gives a root to each thread that runs a blocking job or waits for a lock, and has none yet. */
void st_add_thread_roots(struct st_snapshot *self);

/* The root node of the thread that runs this job, or ST_NONE. */
uint32_t st_bind_job(struct st_snapshot *self, const struct st_task_layout *layout,
                     uint64_t header);

/* A number that the tasks of one scheduler share, or 0. */
uint64_t st_scheduler_of(struct st_snapshot *self, const struct st_snapshot_root *root);

/* Sets needs_thread in the tasks that only this thread polls. It must have a root. */
void st_bind_local_tasks(struct st_snapshot *self, uint32_t thread);

/* The node that must move before anyone can poll this root, or ST_NONE. */
uint32_t st_gate_of(const struct st_snapshot *self, const struct st_snapshot_root *root);

/* leaves.c */
void st_leaf_search_free(struct st_leaf_search *search);

/* For the nodes from `first` on, which are a task that is still in the processor's cache. */
void st_read_task_waits(struct st_snapshot *snapshot, uint32_t first, uint64_t header);

/* For all other nodes, and the threads. */
void st_read_waits(struct st_snapshot *snapshot);
void st_name_wait(struct st_snapshot *self, struct st_wait *wait, struct st_rust_value lock);
bool st_same_crate(struct st_rust_type *a, struct st_rust_type *b);

/* The lock of its own crate that a guard or a waiter points at. Its type is NULL if none. */
struct st_rust_value st_lock_behind(struct st_snapshot *self, struct st_rust_value value);

/* graph/graph.c */
void st_explain_waits(struct st_snapshot *snapshot);

/* stalls.c */
void st_explain_stalls(struct st_snapshot *self);

/* flatten.c */
void st_write_tree(struct st_snapshot *self);
