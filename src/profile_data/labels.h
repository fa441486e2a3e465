/*
 * The frames of a profile as small numbers.
 *
 * A writer says how it spells a frame, and frames that are spelled alike get one number. So each
 * location's names are read once, however many stacks pass through it.
 */
#pragma once

#include "profile_data/profile.h"

/* How the name of a frame begins that stands for an .await, below the function that has it. */
#define ST_AWAIT_PREFIX "await at "

/* What is known of a frame, or of the command at the root of a stack. */
struct st_shown_frame {
    struct st_slice name;   /* never empty: "[libc.so.6]" or "[unknown]" if need be */
    struct st_slice module; /* without its folder; may be empty */
    const char *file;       /* may be NULL */
    uint32_t line;
    enum st_run_state state; /* if it is not running, this is the frame that says so */
    bool is_command;         /* or a thread */
    bool is_library;         /* the kernel, a shared library, or a dependency's source */
    bool is_shared;          /* of a shared library */
    bool is_c_library;
    bool is_mark;
    bool is_named;
    bool has_namesake; /* another function of its module has this name, as static ones may */
    bool is_inlined;
    bool is_kernel;
};

/* Writes a frame's label, which must hold no NUL. */
typedef void st_label_speller(struct st_buffer *out, const struct st_shown_frame *frame);

struct st_labels {
    struct st_interner spellings;   /* by label */
    st_u32s commands;               /* by thread: a label, or ST_PROFILE_NONE */
    st_u32s threads;                /* likewise: "NAME/TID", if the profile splits threads */
    uint32_t states[ST_RUN_STATES]; /* likewise: "[blocked]" and so on */
    uint32_t unknown;               /* stands in for the frames of an empty stack */

    /* Location i has frames[starts[i]] up to frames[starts[i + 1]]: one or more, innermost first.
     */
    st_u32s starts;
    st_u32s frames;

    struct st_arena arena;
};

void st_labels_build(struct st_labels *labels, const struct st_profile *profile,
                     st_label_speller *spell);
void st_labels_free(struct st_labels *labels);

ST_INLINE size_t st_label_count(const struct st_labels *labels)
{
    return labels->spellings.keys.count;
}

/* It has a NUL after it. */
ST_INLINE struct st_slice st_label_text(const struct st_labels *labels, uint32_t label)
{
    return labels->spellings.keys.items[label];
}

/* Sets `path` to the labels of a stack's frames, innermost first; there is at least one. */
void st_labels_of_stack(const struct st_labels *labels, const struct st_profile *profile,
                        uint32_t call, st_u32s *path);

/* "NAME/TID", as far as they are known. */
void st_put_thread(struct st_buffer *out, const struct st_profile_thread *thread);

/* The function of one frame of a result, or else its symbol, or NULL. */
ST_INLINE const char *st_frame_name(const struct symtrail_result *result,
                                    const struct symtrail_frame *frame)
{
    return frame->function || frame->caller ? frame->function : result->symbol;
}
