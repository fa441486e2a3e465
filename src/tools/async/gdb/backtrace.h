/*
 * A thread's logical stack: its frames with the futures that they poll, and across privilege levels
 * the user's frames under a system call, or the kernel's futures under a user's frames.
 */
#pragma once

#include "tools/async/tree.h"
#include "unwind/unwind.h"

struct st_backtrace_frame {
    const char *name;
    const char *file; /* or NULL */
    uint32_t line;
    uint64_t pc;       /* 0 for a future that has no frame */
    const char *place; /* NULL on the thread's own stack; else whose it is: "user: app", "kernel" */
    bool is_library;
    const struct st_async_node *node; /* or NULL */
};

/* Innermost first. They last as long as the tree. */
typedef ST_VEC(struct st_backtrace_frame) st_backtrace_frames;

struct st_physical_stack {
    const struct st_unwind_target *view;
    const struct st_registers *registers;
    const char *place; /* that of its roots in the tree, or NULL to take any */
};

/* Appends the frames of a stack. The tree must be of the same stop. */
void st_backtrace_add_stack(st_backtrace_frames *frames, struct st_async_tree *tree,
                            const struct st_physical_stack *stack);

/* Appends the kernel's futures that run the user's thread with this place, if there is only one. */
void st_backtrace_add_drivers(st_backtrace_frames *frames, const struct st_async_tree *tree,
                              const char *place);

void st_backtrace_put(const st_backtrace_frames *frames, bool as_json, struct st_buffer *out);
