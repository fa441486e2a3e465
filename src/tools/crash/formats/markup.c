#include "tools/crash/formats/markup.h"

#include "base/must.h"
#include "tools/crash/log/pattern.h"

#define MOST_PROCESSES 1024
#define MOST_ELEMENTS 4096 /* of each kind, between two resets; later ones are not used */
#define LONGEST_ELEMENT (8 * ST_KIB)

struct markup_context {
    ST_VEC(struct logged_module {
        uint64_t id;
        char *path;
        char *build_id;
    })
    modules;
    ST_VEC(struct logged_segment {
        uint64_t start;
        uint64_t size;
        uint64_t elf_addr;
        size_t module_index;
    })
    segments;
};

static void reset(struct markup_context *context)
{
    ST_VEC_EACH (module, &context->modules) {
        free(module->path);
        free(module->build_id);
    }
    st_vec_free(&context->modules);
    st_vec_free(&context->segments);
}

void st_markup_contexts_free(struct st_markup_contexts *contexts)
{
    ST_VEC_EACH (context, &contexts->all) {
        reset(*context);
        free(*context);
    }
    st_vec_free(&contexts->all);
    st_dict_free(&contexts->by_origin);
}

static struct markup_context *context_of(const struct st_markup_contexts *contexts,
                                         const struct st_line_origin *origin)
{
    return st_dict_get_pointer(&contexts->by_origin,
                               ST_KEY((struct st_slice){origin->name, origin->name_length}));
}

static struct markup_context *new_context(struct st_markup_contexts *contexts,
                                          const struct st_line_origin *origin)
{
    if (contexts->all.count == MOST_PROCESSES) {
        st_markup_contexts_free(contexts);
    }
    struct markup_context *context = st_xnew(struct markup_context);
    st_vec_add(&contexts->all, context);
    st_must(st_dict_put(&contexts->by_origin,
                        ST_KEY((struct st_slice){origin->name, origin->name_length}),
                        (uintptr_t)context));
    return context;
}

/* The specification has numbers in decimal, or in hex after 0x. */
static bool take_number(struct st_slice *in, uint64_t *number)
{
    return st_match(in, "0x%x", number) || st_match(in, "%d", number);
}

static void add_module(struct markup_context *context, struct st_slice fields)
{
    struct logged_module module;
    struct st_slice path;
    struct st_slice id;
    if (context->modules.count < MOST_ELEMENTS && take_number(&fields, &module.id) &&
        st_match(&fields, ":%s:elf:%s}}}", &path, &id)) {
        module.path = st_must(strndup(path.text, path.length));
        module.build_id = st_must(strndup(id.text, id.length));
        st_vec_add(&context->modules, module);
    }
}

static void add_segment(struct markup_context *context, struct st_slice fields)
{
    struct logged_segment segment;
    uint64_t id;
    if (context->segments.count == MOST_ELEMENTS || !take_number(&fields, &segment.start) ||
        !st_match(&fields, ":") || !take_number(&fields, &segment.size) ||
        !st_match(&fields, ":load:") || !take_number(&fields, &id) ||
        !st_match(&fields, ":%s:", NULL) || !take_number(&fields, &segment.elf_addr)) {
        return;
    }
    for (segment.module_index = context->modules.count; segment.module_index-- > 0;) {
        if (context->modules.items[segment.module_index].id == id) {
            st_vec_add(&context->segments, segment);
            return;
        }
    }
}

bool st_markup_read_context(struct st_markup_contexts *contexts,
                            const struct st_line_origin *origin, struct st_slice line)
{
    bool is_module = st_search(&line, "{{{module:");
    bool is_segment = !is_module && st_search(&line, "{{{mmap:");
    if ((!is_module && !is_segment && !st_search(&line, "{{{reset}}}")) ||
        line.length > LONGEST_ELEMENT) {
        return false;
    }

    struct markup_context *context = context_of(contexts, origin);
    context = context ? context : new_context(contexts, origin);
    if (is_module) {
        add_module(context, line);
    } else if (is_segment) {
        add_segment(context, line);
    } else {
        reset(context);
    }
    return true;
}

bool st_markup_parse_frame(const struct st_markup_contexts *contexts,
                           const struct st_line_origin *origin, struct st_slice line,
                           struct st_markup_frame *frame)
{
    const char *start = st_find(line, "{{{bt:");
    if (!start) {
        return false;
    }
    *frame = (struct st_markup_frame){.prefix = st_slice_before(line, start)};
    line = st_slice_from(line, start + strlen("{{{bt:"));
    if (!take_number(&line, &frame->number) || !st_match(&line, ":") ||
        !take_number(&line, &frame->pc)) {
        return false;
    }
    frame->is_exact = st_slice_starts(line, ":pc");

    const struct markup_context *context = context_of(contexts, origin);
    for (size_t i = context ? context->segments.count : 0; i-- > 0;) {
        const struct logged_segment *segment = &context->segments.items[i];
        if (frame->pc - segment->start < segment->size) {
            const struct logged_module *module = &context->modules.items[segment->module_index];
            frame->path = st_slice_of(module->path);
            frame->build_id = st_slice_of(module->build_id);
            frame->elf_addr = frame->pc - segment->start + segment->elf_addr;
            break;
        }
    }
    return true;
}
