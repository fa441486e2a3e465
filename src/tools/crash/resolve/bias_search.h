/* Finding where a file was loaded from a stack's runtime addresses alone. Any thread may ask. */
#pragma once

#include "tools/crash/resolve/bias_evidence.h"

/* How much is known besides the addresses. The less, the more evidence it takes. */
enum st_stack_trust {
    ST_TRUST_FILE,  /* the log names the file, and this one has its name */
    ST_TRUST_STACK, /* the lines are a stack, in a layout that we know */
    ST_TRUST_NONE,  /* they may be any numbers */
};

struct st_file_placement {
    struct st_code_file *file;
    struct st_bias_evidence evidence; /* less the bits that a search of the whole file uses up */
};

typedef ST_VEC(struct st_file_placement) st_file_placements;

/* False unless one bias has enough evidence, and far more than any other. */
bool st_search_load_bias(struct st_code_file *file, const struct st_bare_stack *stack,
                         enum st_stack_trust trust, struct st_file_placement *found);

/*
 * Places as many of the files as the stack proves, so that no two overlap. Of two that fit equally,
 * it takes the first file of the list if that `is_first_named` by the user, and otherwise neither.
 */
void st_place_files(const st_code_file_list *files, bool is_first_named,
                    const struct st_bare_stack *stack, enum st_stack_trust trust,
                    st_file_placements *placements);

ST_INLINE bool st_placement_covers(const struct st_file_placement *placement, uint64_t runtime_addr)
{
    const struct st_code_file *file = placement->file;
    return runtime_addr - placement->evidence.bias - file->image_start <
           file->image_end - file->image_start;
}
