#include "rust/runtimes/task.h"

#include "rust/names.h"
#include "rust/scopes.h"
#include "rust/search.h"

#define HEADER_WORDS 32 /* the type word is among the first so many */
#define VTABLE_WORDS 8
#define NO_LAYOUT 1

static const struct st_runtime *const runtimes[] = {&st_tokio, &st_async_task, &st_embassy};

static bool is_in(struct st_rust_index *index, const struct st_runtime *runtime)
{
    return st_rust_has_namespace(index, st_rust_path_of(st_slice_of(runtime->space)));
}

bool st_may_have_tasks(const struct st_rust_target *target)
{
    for (size_t i = 0; i < target->module_count * ST_COUNT(runtimes); i++) {
        if (is_in(target->modules[i / ST_COUNT(runtimes)].index,
                  runtimes[i % ST_COUNT(runtimes)])) {
            return true;
        }
    }
    return false;
}

/* The declaration of the function at an address, if it has this name and generic arguments. */
static bool find_function(const struct st_rust_module *module, uint64_t runtime_addr,
                          const char *space, const char *name, struct st_die *out)
{
    struct st_die function;
    uint64_t path;
    return st_rust_function_at(module->index, runtime_addr - module->bias, &function) &&
           st_rust_declaration(module->index, &function, out, &path) &&
           path == st_rust_path_of(st_slice_of(space)) &&
           st_slice_equal(st_rust_base_name(st_die_name(out)), st_slice_of(name));
}

/* Tries the word `slot` bytes into the vtable at `type_word`. */
static bool try_layout(struct st_value_reader *reader, const struct st_rust_module *module,
                       uint64_t type_word, uint64_t slot, struct st_task_layout *layout)
{
    const struct st_runtime *runtime = layout->runtime;
    uint64_t code = runtime->has_vtable ? st_cached_peek(&reader->memory, type_word + slot,
                                                         module->index->word_size)
                                        : type_word;
    struct st_die function;
    if (!find_function(module, code, runtime->space, runtime->function, &function)) {
        return false;
    }

    struct st_slice name = st_die_name(&function);
    size_t skipped = strlen(runtime->function);
    ST_CLEANUP(st_buffer_free) struct st_buffer wanted = {0};
    st_put_format(&wanted, "%s%.*s", runtime->type, (int)(name.length - skipped),
                  name.text + skipped);
    struct st_rust_type *type = st_rust_type_named(module->index, st_buffer_slice(&wanted));
    if (!type) {
        return false;
    }
    runtime->lay_out(reader, type, type_word, layout);
    struct st_rust_field expected =
        st_rust_field_in(st_rust_pointee(layout->type_word), runtime->function);
    return layout->type_word.type && layout->state.type && layout->future.type &&
           (!runtime->has_vtable || (expected.type && expected.offset == slot));
}

static const struct st_task_layout *
find_layout(struct st_value_reader *reader, const struct st_rust_module *module, uint64_t type_word)
{
    uint64_t word = module->index->word_size;
    for (size_t row = 0; row < ST_COUNT(runtimes); row++) {
        const struct st_runtime *runtime = runtimes[row];
        size_t count = runtime->has_vtable ? (type_word % word == 0 ? VTABLE_WORDS : 0) : 1;
        for (size_t i = 0; i < count && is_in(module->index, runtime); i++) {
            struct st_task_layout layout = {runtime};
            if (try_layout(reader, module, type_word, i * word, &layout)) {
                return st_must(st_arena_copy(&reader->arena, &layout, sizeof layout));
            }
        }
    }
    return NULL;
}

const struct st_task_layout *st_task_layout_of(struct st_value_reader *reader, uint64_t type_word)
{
    const struct st_rust_module *module = st_module_holding(&reader->target, type_word);
    uint64_t known = module ? st_map_get(&reader->task_layouts, type_word) : NO_LAYOUT;
    if (!known) {
        known = (uintptr_t)find_layout(reader, module, type_word) ?: NO_LAYOUT;
        st_must(st_map_put(&reader->task_layouts, type_word, known));
    }
    return known == NO_LAYOUT ? NULL : (const struct st_task_layout *)(uintptr_t)known;
}

const struct st_task_layout *st_task_layout_at(struct st_value_reader *reader, uint64_t header)
{
    uint64_t word = reader->target.modules[0].index->word_size;
    for (uint64_t offset = 0; header % word == 0 && offset < HEADER_WORDS * word; offset += word) {
        const struct st_task_layout *layout = st_task_layout_of(
            reader, st_cached_peek(&reader->memory, header + offset, (unsigned)word));
        if (layout && layout->type_word.offset == offset) {
            return layout;
        }
    }
    return NULL;
}

struct waker_fields {
    struct st_rust_field data;
    struct st_rust_field vtable;
    struct st_rust_field wake; /* in the vtable */
};

static const struct waker_fields *fields_of(struct st_rust_type *waker)
{
    if (!waker->fields) {
        struct waker_fields fields = {st_rust_find(waker, "data"), st_rust_find(waker, "vtable")};
        fields.wake = st_rust_field_in(st_rust_pointee(fields.vtable), "wake");
        waker->fields = st_rust_keep(waker->index, &fields, sizeof fields);
    }
    return waker->fields;
}

uint64_t st_waker_data(struct st_value_reader *reader, struct st_rust_value waker)
{
    return st_read_field(reader, waker.addr, fields_of(waker.type)->data);
}

struct st_rust_value st_waker_target(struct st_value_reader *reader, struct st_rust_value waker)
{
    const struct waker_fields *fields = fields_of(waker.type);
    uint64_t vtable = st_read_field(reader, waker.addr, fields->vtable);
    uint64_t wake = st_read_field(reader, vtable, fields->wake);
    const struct st_rust_module *module = st_module_holding(&reader->target, wake);
    struct st_die function;
    bool is_found =
        module && (find_function(module, wake, "alloc::task::raw_waker", "wake", &function) ||
                   find_function(module, wake, "futures_task::waker", "wake_arc_raw", &function));
    struct st_rust_type *woken = is_found ? st_rust_argument(module->index, &function, 0) : NULL;

    uint64_t data = st_waker_data(reader, waker);
    uint64_t counts = data - 2ULL * waker.type->index->word_size;
    if (!woken || st_malloc_state(&reader->malloc, counts, 0) == ST_CHUNK_FREE) {
        return (struct st_rust_value){0};
    }
    return (struct st_rust_value){st_rust_classify(woken), data, ST_PART_ELSEWHERE};
}
