#include "profile_data/totals.h"

static void count_stack(struct st_label_total *rows, const st_u32s *path, size_t index,
                        uint64_t count)
{
    rows[path->items[0]].self += count;
    ST_VEC_EACH (label, path) {
        if (rows[*label].last_stack != index + 1) {
            rows[*label].last_stack = index + 1;
            rows[*label].total += count;
        }
    }
}

void st_label_totals_build(struct st_label_totals *totals, const struct st_profile *profile,
                           st_label_speller *spell, st_stack_filter *takes)
{
    *totals = (struct st_label_totals){0};
    const struct st_labels *labels = &totals->labels;
    st_labels_build(&totals->labels, profile, spell);
    for (uint32_t label = 0; label < st_label_count(labels); label++) {
        st_vec_add(&totals->rows,
                   (struct st_label_total){.label = st_label_text(labels, label).text});
    }

    ST_AUTO_FREE st_u32s path = {0};
    for (size_t i = 0; i < profile->stacks.count; i++) {
        const struct st_profile_stack *stack = &profile->stacks.items[i];
        if (takes && !takes(stack)) {
            continue;
        }
        st_labels_of_stack(labels, profile, stack->call, &path);
        count_stack(totals->rows.items, &path, i, stack->count);
        totals->sum += stack->count;

        uint32_t command = labels->commands.items[stack->thread];
        if (command != ST_PROFILE_NONE) {
            totals->rows.items[command].as_command += stack->count;
        }
    }
}

void st_label_totals_free(struct st_label_totals *totals)
{
    st_labels_free(&totals->labels);
    st_vec_free(&totals->rows);
}
