/* Turning one function's records into lines and scopes. */
#include "formats/breakpad/breakpad.h"

/* The call that is open at one depth. */
struct breakpad_inline_level {
    const struct st_breakpad_call *call;
    uint32_t parent; /* the scope under which `scope` was made; 0 before that */
    uint32_t scope;
};

/*
 * An INLINE record gives a depth and no parent, and Mozilla's writer merges calls that have
 * different parents into one record. So the chain at each address is read off the ranges there.
 */
struct breakpad_sweep {
    const struct st_breakpad *self;
    struct st_sketch *sketch;
    struct breakpad_inline_level levels[ST_FUNCTION_LIST_MAX_DEPTH];
    size_t level_count;
};

static uint32_t file_numbered(const struct st_breakpad *self, struct st_sketch *sketch,
                              uint32_t number)
{
    return st_sketch_file(sketch, 0, (uint32_t)st_map_get(&self->files, number));
}

static void open_call(struct breakpad_sweep *sweep, const struct st_breakpad_call *call)
{
    while (sweep->level_count <= call->depth) {
        sweep->levels[sweep->level_count++] = (struct breakpad_inline_level){0};
    }
    sweep->levels[call->depth] = (struct breakpad_inline_level){.call = call};
}

/* The innermost scope at `at`. It lowers *end to where the chain next changes. */
static uint32_t scope_at(struct breakpad_sweep *sweep, uint32_t at, uint32_t *end)
{
    uint32_t scope = sweep->sketch->scope;
    for (struct breakpad_inline_level *level = sweep->levels;
         level < sweep->levels + sweep->level_count; level++) {
        const struct st_breakpad_call *call = level->call;
        if (!call || call->range.end <= at) {
            break;
        }
        if (level->parent != scope) {
            uint32_t name = (uint32_t)st_map_get(&sweep->self->origins, call->origin);
            uint32_t file = file_numbered(sweep->self, sweep->sketch, call->range.file);
            level->parent = scope;
            level->scope = st_sketch_call(sweep->sketch, scope, name, file, call->range.line);
        }
        scope = level->scope;
        *end = (uint32_t)st_min(*end, call->range.end);
    }
    return scope;
}

static void add_calls(const struct st_breakpad *self, const struct st_listed_function *function,
                      const struct st_breakpad_body *body, struct st_sketch *sketch)
{
    struct breakpad_sweep sweep;
    sweep.self = self;
    sweep.sketch = sketch;
    sweep.level_count = 0;

    const struct st_breakpad_call *calls = self->calls.items;
    size_t next = body[0].first_call;
    for (uint32_t at = 0, end; at < function->size; at = end) {
        while (next < body[1].first_call && calls[next].range.start <= at) {
            open_call(&sweep, &calls[next++]);
        }
        end = next < body[1].first_call ? calls[next].range.start : function->size;
        uint32_t scope = scope_at(&sweep, at, &end);
        st_sketch_range(sketch, scope, function->elf_addr + at, end - at);
    }
}

bool st_breakpad_describe(const struct st_function_list *function_list,
                          const struct st_listed_function *function, struct st_sketch *sketch,
                          struct st_error *err)
{
    (void)err; /* all records were checked when they were read */
    const struct st_breakpad *self = (const struct st_breakpad *)function_list;
    const struct st_breakpad_body *body = &self->bodies.items[function->place - 1];
    for (size_t i = body[0].first_line; i < body[1].first_line; i++) {
        const struct st_breakpad_range *line = &self->lines.items[i];
        st_sketch_line(sketch, function->elf_addr + line->start,
                       file_numbered(self, sketch, line->file), line->line);
        if (i + 1 == body[1].first_line || line[1].start > line->end) {
            st_sketch_line(sketch, function->elf_addr + line->end, 0, 0);
        }
    }
    add_calls(self, function, body, sketch);
    return true;
}
