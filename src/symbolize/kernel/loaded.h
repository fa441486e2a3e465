/* What comes and goes in a kernel: modules, BPF programs and trampolines, at one moment. */
#pragma once

#include "base/dict.h"
#include "module/cache.h"
#include "symbolize/kernel/kallsyms.h"
#include "symbolize/kernel/load_address.h"
#include "symbolize/published.h"

/* The kernel itself, or one module. Its file is looked for on first use. */
struct st_kernel_part {
    const struct st_text *name; /* in brackets */
    struct st_build_id id;
    const struct st_text *build_id_text; /* or NULL */

    _Atomic bool is_settled;  /* the two below are then fixed */
    struct st_cached *cached; /* NULL without a usable file */
    st_kernel_regions regions;
};

/* What the note of a range stands for. */
struct st_kernel_note {
    const struct st_text *owner; /* in brackets */
    struct st_kernel_part *part; /* NULL unless the owner is a module */
    const struct st_text *file;  /* these four are for BPF */
    uint32_t line;
    uint32_t column;
    uint32_t program_id;
    bool is_data;
};

struct st_kernel_loaded {
    struct st_version version;
    struct st_range_index index;
    const struct st_kernel_note *notes;
    struct st_named_range ranges[];
};

/* What lasts from one moment to the next. One thread uses it at a time. */
struct st_kernel_store {
    bool is_running; /* it is this machine's kernel, so /sys and the bpf system call apply */
    struct st_arena arena;
    struct st_map texts;
    struct st_dict parts_by_key;
    ST_VEC(struct st_kernel_part *) parts;
};

/* Makes a part that the store owns. NULL when memory is out. */
struct st_kernel_part *st_kernel_part_new(struct st_kernel_store *store, const struct st_text *name,
                                          const struct st_build_id *id);

/* Makes a version to publish, changing symbols->loaded. NULL when memory is out. */
struct st_kernel_loaded *st_kernel_loaded_make(struct st_kernel_store *store,
                                               struct st_kallsyms *symbols);

/* Lets go of the part's file, until its next use. */
void st_kernel_part_close(struct st_kernel_part *part);
void st_kernel_store_free(struct st_kernel_store *store);

ST_INLINE struct st_slice st_kernel_part_name(const struct st_text *in_brackets)
{
    return (struct st_slice){in_brackets->chars + 1, in_brackets->length - 2U};
}
