/*
 * From one thread's registers and memory to its frames.
 *
 *     struct st_walk walk;
 *     st_walk_start(&walk, &target, &registers);
 *     while (st_walk_next(&walk)) {
 *         use(&walk.frame);
 *     }
 *     explain(&walk.stop);
 *
 * A walk needs no cleanup, and belongs to one thread. Any number may run at once over the same
 * modules: they share the compiled rules of unwind/table.h, and in code that was seen before they
 * take no lock and allocate nothing.
 */
#pragma once

#include "arch/arch.h"
#include "arch/memory.h"
#include "base/buffer.h"
#include "module/module.h"
#include "unwind/row.h"

/* 64 MiB of the smallest frames. */
#define ST_MAX_FRAMES ST_MIB

/* How many of the stacks that it has left a walk remembers, so as not to go in circles. */
#define ST_REMEMBERED_STACKS 16

/* A run of addresses that holds code. */
struct st_code_range {
    uint64_t start;
    uint64_t size;
    struct st_module *module; /* NULL for generated code, and where the file is missing */
    uint64_t bias;            /* a runtime address less its ELF address */
};

/* The program that a thread belongs to. It must outlive the walk. */
struct st_unwind_target {
    const struct st_arch *arch;
    struct st_memory memory; /* code is read from the modules' files, if it can be */

    /* Fills *range with the code at this address. False if that is known to be no code. */
    bool (*find_code)(void *context, uint64_t runtime_addr, struct st_code_range *range);
    void *context;

    uint64_t signature_mask; /* see st_thread; with 0, the walk finds it from the mappings */

    /*
     * Whether each return address must follow a call instruction, which exposes a stack that was
     * overwritten in part. Without it, only those that no call frame information vouches for must.
     */
    bool checks_all_calls;

    /*
     * Whether most generated code keeps no frame record; see st_walk.frameless_lead. The walk then
     * ends where a frame pointer may skip callers.
     */
    bool generates_frameless;
};

/* How a frame was found. */
enum st_unwind_method {
    ST_BY_REGISTERS,     /* the innermost */
    ST_BY_RULES,         /* by its callee's call frame information */
    ST_BY_CODE,          /* by reading its callee's instructions */
    ST_BY_SIGNAL,        /* in the context that the kernel saved */
    ST_BY_INJECTION,     /* below a call that a runtime has put between two of its instructions */
    ST_BY_GOROUTINE,     /* on its stack; the frames of C that called back into Go are missing */
    ST_BY_ENTRY,         /* its callee had not yet stored or moved the return address */
    ST_BY_FRAME_POINTER, /* frames that keep no frame pointer may be missing before it */
};

struct st_frame {
    struct st_registers registers; /* those that can be recovered; a caller's pc follows its call */
    uint64_t cfa;                  /* the caller's stack pointer, or 0 if no rule gives it */
    enum st_unwind_method found_by;
    bool is_interrupted;   /* its pc is the next instruction to run, and no return address */
    bool is_signal_return; /* it is the trampoline that a signal handler returns to */
};

/* The address that names the frame: for a caller, one inside its call. */
ST_INLINE uint64_t st_frame_lookup_pc(const struct st_frame *frame)
{
    return frame->registers.pc - !(frame->is_interrupted || frame->is_signal_return);
}

enum st_stop_reason {
    ST_STOP_NOT_YET,
    ST_STOP_OUTERMOST, /* the stack is whole */

    /* These come with the address that could not be read. */
    ST_STOP_UNMAPPED,
    ST_STOP_NOT_SAVED,
    ST_STOP_CUT_OFF,

    /* These come with the return address that was refused. */
    ST_STOP_NOT_CODE,
    ST_STOP_NO_CALL,

    /* These come with the last frame's pc. */
    ST_STOP_NO_RULES,
    ST_STOP_BAD_RULES,
    ST_STOP_LOST_REGISTER,
    ST_STOP_OTHER_STACK, /* its caller is on a stack that cannot be reached */
    ST_STOP_LOOP,
    ST_STOP_TOO_DEEP,
};

struct st_stop {
    enum st_stop_reason reason;
    uint64_t address;
};

struct st_walk {
    struct st_frame frame; /* valid after st_walk_next has returned true */
    size_t frame_count;    /* so far */
    struct st_stop stop;   /* valid after it has returned false */
    int frameless_lead; /* how many more generated callers were seen without a record than with */

    /* The rest is private to unwind/. */
    const struct st_unwind_target *target;
    struct st_code_range recent[2]; /* the latest first */
    const struct st_row *row;       /* the frame's rules, or NULL */
    uint64_t row_bias;
    uint64_t last_pc;
    const struct st_trampoline *trampoline; /* of a signal return that has no row */
    uint64_t derived_pc;                    /* what derived_row is for, or 0 */
    bool checks_calls;
    bool is_context_root; /* makecontext has put the frame's pc on the stack */
    bool has_damaged_rules;
    bool is_panicking;     /* a goroutine's panic was passed */
    uint8_t address_width; /* no more bits of a return address count; 0 if that is not known */
    unsigned switch_count;
    struct st_stack_part {
        uint64_t low;
        uint64_t high;
    } part, earlier_parts[ST_REMEMBERED_STACKS]; /* what the walk has passed */
    struct st_row derived_row;
};

/* The stack pointer must be among the known registers. */
void st_walk_start(struct st_walk *walk, const struct st_unwind_target *target,
                   const struct st_registers *registers);

/* Moves to the next frame, innermost first. There is always one. */
bool st_walk_next(struct st_walk *walk);

/* What a frame means for a chain of return addresses, such as the kernel collects. */
enum st_frame_role {
    ST_ROLE_PLAIN,
    ST_ROLE_ROOT,     /* the stack is whole */
    ST_ROLE_INJECTED, /* the next address is an interrupted pc */
    ST_ROLE_DEAD_END, /* the chain does not lead to its caller */
};

enum st_frame_role st_role_at(const struct st_unwind_target *target, uint64_t lookup_pc);

/* Appends why a walk ended, as a phrase for people. */
void st_put_stop(struct st_buffer *out, const struct st_stop *stop);
