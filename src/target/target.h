/*
 * A program under examination: a live process, a core, or whatever a debugger holds.
 *
 * Every target has threads and memory. A Linux process also has mappings and an address space. A
 * debugger (a GDB stub, or GDB itself) also has breakpoints, and registers by name.
 *
 * A kind of target embeds this struct as its first member, and fills a struct st_target_ops. One
 * thread at a time may use a target, but any number may read a core.
 */
#pragma once

#include <sys/types.h>

#include "symbolize/address_space.h"
#include "unwind/unwind.h"

struct st_core;
struct st_procfs;
struct st_target_ops;

struct st_target {
    const struct st_target_ops *ops;
    const char *name;           /* for people: "localhost:1234", "process 12 (app)" */
    const struct st_arch *arch; /* NULL if a debugger does not tell */
    st_threads threads;         /* as of the last stop */
    uint64_t current_thread;    /* the one through which st_target_memory reads */
    bool is_running;            /* it changes at any time, but for the length of a stop */
    bool has_physical_memory;   /* and QEMU's monitor */

    /* A Linux process has these. */
    uint64_t pid;                   /* 0 if unknown */
    const char *program;            /* as a core has recorded it, or NULL */
    st_mappings mappings;           /* in ascending order, as of the last refresh */
    struct st_address_space *space; /* it names the files even where a core's mappings do not */
    struct symtrail_source *source; /* for lookups: the space, and a live process's JIT code */

    /* Each is NULL unless the target is of that kind. */
    const struct st_core *core;
    const struct st_procfs *procfs; /* of a process on this machine */
    struct st_target *debugger;     /* it holds this process, and gives its threads and memory */
};

/*
 * Opening and closing. See also target/gdb/stub.h. The arguments must outlive the target.
 */

/* `exe` is the program's file, or NULL to search for it like any other. Errors name the core. */
struct st_target *st_target_open_core(struct symtrail *symbolizer, const char *path,
                                      const char *exe, struct st_error *err);

/* The same for a minidump of Linux or Android. Its `core` has what the dump holds. */
struct st_target *st_target_open_minidump(struct symtrail *symbolizer, const char *path,
                                          const char *exe, struct st_error *err);

/* A process on this machine. It is stopped with ptrace, unless a `debugger` holds it already. */
struct st_target *st_target_open_process(struct symtrail *symbolizer, pid_t pid,
                                         struct st_target *debugger, struct st_error *err);

/* A process behind gdbserver. `exe` is our copy of its program, whatever the path is there. */
struct st_target *st_target_open_served(struct symtrail *symbolizer, struct st_target *debugger,
                                        const char *exe, struct st_error *err);

/* It takes NULL. */
void st_target_close(struct st_target *target);

/*
 * Threads and memory
 */

/*
 * Fills `threads`, and calls work(context) while they all stand still, perhaps on another thread of
 * ours. `work` may be NULL. One that is dead or did not stop in time has no known register.
 */
bool st_target_stop(struct st_target *target, void (*work)(void *context), void *context,
                    struct st_error *err);

/* Memory as a thread sees it now, without the breakpoints in it. */
enum st_memory_status st_target_read(struct st_target *target, uint64_t thread,
                                     uint64_t runtime_addr, void *to, size_t size);

/* That of the current thread. A core's includes the code and constants that it leaves to files. */
struct st_memory st_target_memory(struct st_target *target);

/*
 * Linux processes
 */

/*
 * Reads the mappings anew. The code in err is ESRCH if the process has ended, and ENOSYS if a
 * debugger's target turns out to be no Linux process.
 */
bool st_target_refresh(struct st_target *target, struct st_error *err);

/* The next mapping after `previous`, or from NULL the first, that begins a file with code. */
const struct st_mapping *st_target_next_module(const struct st_target *target,
                                               const struct st_mapping *previous);

/* What a walk of any of its threads needs. It checks all calls. */
struct st_unwind_target st_target_unwind_view(struct st_target *target);

enum st_thread_state {
    ST_THREAD_STOPPED,
    ST_THREAD_BLOCKED,   /* it waits in the kernel and cannot stop; only its pc and sp are known */
    ST_THREAD_NO_ANSWER, /* it did not stop in time, and no register is known */
};

struct st_thread_stack {
    const struct st_thread *thread;
    enum st_thread_state state;
    struct st_unwind_target view;
    bool is_copy; /* the thread has gone on, and the view has only the top of its stack */
};

/* Returns false if a copy was not enough. The thread then comes again, and stands still for it. */
typedef bool st_stack_visitor(void *context, const struct st_thread_stack *stack);

/* Visits each living thread, and stops each as briefly as can be. They are not of one moment. */
bool st_target_visit_stacks(struct st_target *target, st_stack_visitor *visit, void *context,
                            struct st_error *err);

/*
 * Debuggers. Once the connection has failed, every call fails, and st_target_check gives the cause.
 */

/* The values of RISC-V's `priv`, and one for targets that have no such register. */
enum st_privilege {
    ST_PRIVILEGE_USER = 0,
    ST_PRIVILEGE_SUPERVISOR = 1,
    ST_PRIVILEGE_MACHINE = 3,
    ST_PRIVILEGE_NONE = 4,
};

/* A thread of a process, or a hardware thread of a machine. */
struct st_hart {
    struct st_thread thread;
    enum st_privilege privilege;
    uint64_t satp; /* 0 if it has none */
};

/* What a kind of target does. The function of the same name says what each is for. */
struct st_target_ops {
    /* Not needed with a `debugger`. */
    enum st_memory_status (*read)(struct st_target *target, uint64_t thread, uint64_t runtime_addr,
                                  void *to, size_t size);

    /* Optional. */
    bool (*refresh)(struct st_target *target, struct st_error *err);
    void (*close)(struct st_target *target);

    /* For one that is running. */
    bool (*stop)(struct st_target *target, void (*work)(void *context), void *context,
                 struct st_error *err);
    bool (*visit_stacks)(struct st_target *target, st_stack_visitor *visit, void *context,
                         struct st_error *err);

    /* For a debugger. The last three are optional. */
    bool (*check)(struct st_target *target, struct st_error *err);
    bool (*list_threads)(struct st_target *target, st_u64s *ids);
    bool (*read_hart)(struct st_target *target, uint64_t thread, struct st_hart *hart);
    bool (*read_register)(struct st_target *target, uint64_t thread, const char *name,
                          uint64_t *value);
    bool (*set_breakpoint)(struct st_target *target, uint64_t runtime_addr, unsigned size);
    bool (*clear_breakpoint)(struct st_target *target, uint64_t runtime_addr, unsigned size);
    enum st_memory_status (*read_physical)(struct st_target *target, uint64_t physical_addr,
                                           void *to, size_t size);
    bool (*monitor)(struct st_target *target, const char *command, struct st_buffer *out);
    bool (*read_maps)(struct st_target *target, struct st_buffer *out); /* /proc/PID/maps */
};

/* False, with the cause, once the connection has failed or the program has ended. */
ST_INLINE bool st_target_check(struct st_target *target, struct st_error *err)
{
    return target->ops->check(target, err);
}

/* Replaces the list. */
ST_INLINE bool st_target_list_threads(struct st_target *target, st_u64s *ids)
{
    return target->ops->list_threads(target, ids);
}

/* Fills all of *hart, with the registers named `priv` and `satp` where the target has them. */
ST_INLINE bool st_target_read_hart(struct st_target *target, uint64_t thread, struct st_hart *hart)
{
    return target->ops->read_hart(target, thread, hart);
}

/* A register by GDB's name for it, such as "sepc". False if there is none. */
ST_INLINE bool st_target_read_register(struct st_target *target, uint64_t thread, const char *name,
                                       uint64_t *value)
{
    return target->ops->read_register(target, thread, name, value);
}

/* For all threads and address spaces; never twice at one address. `size` is the instruction's. */
ST_INLINE bool st_target_set_breakpoint(struct st_target *target, uint64_t runtime_addr,
                                        unsigned size)
{
    return target->ops->set_breakpoint(target, runtime_addr, size);
}

ST_INLINE bool st_target_clear_breakpoint(struct st_target *target, uint64_t runtime_addr,
                                          unsigned size)
{
    return target->ops->clear_breakpoint(target, runtime_addr, size);
}

/* These two fail without `has_physical_memory`. The second appends the command's output. */
ST_INLINE enum st_memory_status
st_target_read_physical(struct st_target *target, uint64_t physical_addr, void *to, size_t size)
{
    return target->has_physical_memory ? target->ops->read_physical(target, physical_addr, to, size)
                                       : ST_MEMORY_UNMAPPED;
}

ST_INLINE bool st_target_monitor(struct st_target *target, const char *command,
                                 struct st_buffer *out)
{
    return target->has_physical_memory && target->ops->monitor(target, command, out);
}
