#include "profile_data/labels.h"

#include "base/dict.h"
#include "base/scan.h"

#define UNKNOWN "[unknown]"

struct label_builder {
    struct st_labels *labels;
    st_label_speller *spell;
    struct st_buffer spelling;
    struct st_buffer stand_in;
    struct st_dict namesakes; /* pairs of a module and a function */
};

static uint32_t label_of(struct label_builder *builder, const struct st_shown_frame *frame)
{
    st_buffer_clear(&builder->spelling);
    builder->spell(&builder->spelling, frame);
    uint32_t label = st_intern(&builder->labels->spellings, &builder->labels->arena,
                               st_buffer_slice(&builder->spelling));
    st_must(label != ST_NOT_INTERNED && !builder->spelling.failed && !builder->stand_in.failed);
    return label;
}

static struct st_slice module_of(const struct st_profile *profile,
                                 const struct st_profile_location *location)
{
    const char *path = location->mapping == ST_PROFILE_NONE
                           ? location->result.module
                           : profile->mappings.items[location->mapping].path;
    if (location->is_kernel && (!path || st_slice_starts(st_slice_of(path), "[kernel"))) {
        return st_slice_of("[kernel]");
    }
    return st_base_name(st_slice_of(path ? path : ""));
}

/* Functions are told apart where one symbol's name has two addresses. */
static void find_namesakes(struct st_dict *namesakes, const struct st_profile *profile)
{
    ST_CLEANUP(st_dict_free) struct st_dict starts = {0};
    ST_VEC_EACH (location, &profile->locations) {
        const struct symtrail_result *result = &location->result;
        const struct symtrail_frame *frame = &result->frame;
        while (frame->caller) {
            frame = frame->caller;
        }
        if (!result->symbol || !frame->file || result->elf_address <= result->offset) {
            continue;
        }
        struct st_key key = ST_KEY(st_slice_of(result->module), st_slice_of(result->symbol));
        uint64_t start = result->elf_address - result->offset;
        uint64_t known = st_dict_get(&starts, key);
        if (!known) {
            st_must(st_dict_put(&starts, key, start));
        } else if (known != start) {
            struct st_slice name = st_slice_of(st_frame_name(result, frame));
            st_must(st_dict_put(namesakes, ST_KEY(module_of(profile, location), name), true));
        }
    }
}

/* What shows in place of a name. The brackets keep a file from passing for a function. */
static struct st_slice stand_in(struct st_buffer *out, struct st_slice module)
{
    if (module.length == 0 || module.text[0] == '[') {
        return module.length ? module : st_slice_of(UNKNOWN);
    }
    st_buffer_clear(out);
    st_put_char(out, '[');
    st_put_bytes(out, module.text, module.length);
    st_put_char(out, ']');
    return st_buffer_slice(out);
}

static void add_location(struct label_builder *builder, const struct st_profile_location *location,
                         struct st_slice module)
{
    const struct symtrail_result *result = &location->result;
    for (const struct symtrail_frame *frame = &result->frame; frame; frame = frame->caller) {
        struct st_slice name = st_slice_of(st_frame_name(result, frame));
        struct st_shown_frame shown = {
            .name = name.length ? name : stand_in(&builder->stand_in, module),
            .module = module,
            .file = frame->file,
            .line = frame->line,
            .is_mark = location->is_mark,
            .is_named = name.length > 0,
            .has_namesake = builder->namesakes.count > 0 &&
                            st_dict_get(&builder->namesakes, ST_KEY(module, name)),
            .is_inlined = frame->caller != NULL,
            .is_kernel = location->is_kernel,
        };
        st_vec_add(&builder->labels->frames, label_of(builder, &shown));
    }
    st_vec_add(&builder->labels->starts, (uint32_t)builder->labels->frames.count);
}

void st_labels_build(struct st_labels *labels, const struct st_profile *profile,
                     st_label_speller *spell)
{
    *labels = (struct st_labels){0};
    st_arena_init(&labels->arena);
    struct label_builder builder = {.labels = labels, .spell = spell};

    labels->unknown = label_of(&builder, &(struct st_shown_frame){.name = st_slice_of(UNKNOWN)});
    st_vec_add(&labels->starts, 0);
    find_namesakes(&builder.namesakes, profile);
    ST_VEC_EACH (location, &profile->locations) {
        add_location(&builder, location, module_of(profile, location));
    }
    ST_VEC_EACH (stack, &profile->stacks) {
        struct st_shown_frame shown = {.name = st_slice_of(stack->command), .is_command = true};
        st_vec_add(&labels->commands,
                   stack->command ? label_of(&builder, &shown) : ST_PROFILE_NONE);
    }

    st_buffer_free(&builder.spelling);
    st_buffer_free(&builder.stand_in);
    st_dict_free(&builder.namesakes);
}

void st_labels_free(struct st_labels *labels)
{
    st_interner_free(&labels->spellings);
    st_vec_free(&labels->commands);
    st_vec_free(&labels->starts);
    st_vec_free(&labels->frames);
    st_arena_free(&labels->arena);
}

void st_labels_of_stack(const struct st_labels *labels, const struct st_profile_stack *stack,
                        st_u32s *path)
{
    path->count = 0;
    for (uint32_t i = 0; i < stack->depth; i++) {
        const uint32_t *start = &labels->starts.items[stack->locations[i]];
        for (uint32_t frame = start[0]; frame < start[1]; frame++) {
            st_vec_add(path, labels->frames.items[frame]);
        }
    }
    if (path->count == 0) {
        st_vec_add(path, labels->unknown);
    }
}
