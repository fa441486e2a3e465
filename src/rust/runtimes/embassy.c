#include "rust/runtimes/embassy.h"

#include "base/scan.h"
#include "base/sort.h"
#include "rust/runtimes/task.h"
#include "rust/scopes.h"
#include "rust/search.h"

#define NAMESPACE "embassy_executor::raw"

static void lay_out(struct st_value_reader *reader, struct st_rust_type *type, uint64_t type_word,
                    struct st_task_layout *layout)
{
    (void)reader;
    (void)type_word;
    struct st_rust_field storage = {type};
    layout->type_word = st_rust_field_in(storage, "poll_fn");
    layout->state = st_rust_field_in(storage, "state");
    layout->future = st_rust_field_in(storage, "future");
    layout->size = type->size;
    layout->future.type = layout->future.type ? st_rust_type_argument(type, 0) : NULL;
}

/* Before embassy-executor 0.8 the pools lie in one arena, and a static points at each. */
static uint64_t pool_in_arena(struct st_value_reader *reader, const struct st_rust_module *module,
                              uint64_t header)
{
    uint64_t nearest = 0;
    ST_VEC_EACH (variable, &module->index->statics) {
        if (st_slice_is(st_rust_static_type(module->index, variable->die)->name, "TaskPoolRef")) {
            uint64_t pool = st_cached_peek(&reader->memory, variable->key + module->bias,
                                           module->index->word_size);
            nearest = pool <= header ? st_max(nearest, pool) : nearest;
        }
    }
    return nearest;
}

/* The padding of a future can hold a copy of the type_word, but a pool has its tasks side by side.
 */
static bool fits_its_pool(struct st_value_reader *reader, const struct st_rust_module *module,
                          uint64_t header, uint64_t size)
{
    const struct st_rust_keyed_die *nearest = NULL;
    ST_VEC_EACH (variable, &module->index->statics) {
        if (variable->key + module->bias <= header && (!nearest || variable->key > nearest->key)) {
            nearest = variable;
        }
    }
    const struct st_rust_type *type =
        nearest ? st_rust_static_type(module->index, nearest->die) : NULL;
    if (!type || header - module->bias - nearest->key >= type->size) {
        return false;
    }
    uint64_t pool = st_slice_starts(type->name, "TaskPool") ? nearest->key + module->bias
                    : st_slice_starts(type->name, "Arena<") ? pool_in_arena(reader, module, header)
                                                            : header;
    return pool != 0 && (header - pool) % st_max(size, 1) == 0;
}

static enum st_task_state read_state(struct st_value_reader *reader, struct st_rust_task *task)
{
    enum {
        SPAWNED = 1,
        QUEUED_TO_RUN = 1 << 1 | 1 << 8, /* on Cortex-M each flag has a byte */
        ALL_FLAGS = 7
    };
    const struct st_task_layout *layout = task->layout;
    uint64_t state = st_read_field(reader, task->header, layout->state);
    const struct st_rust_module *module = st_module_holding(&reader->target, task->header);
    if (!(state & SPAWNED) || (state & UINT8_MAX) > ALL_FLAGS ||
        (task->is_scan_hit &&
         !(module && fits_its_pool(reader, module, task->header, layout->size)))) {
        return ST_NOT_A_TASK;
    }
    task->is_woken = state & QUEUED_TO_RUN;
    return ST_TASK_MAY_RUN;
}

/* A pool's type is only bytes, so any task's size that divides it may be that of its slots. */
static void list_slot_sizes(struct st_rust_index *index, st_u64s *sizes)
{
    struct st_rust_search search = {index, st_rust_path_of(st_slice_of(NAMESPACE)),
                                    DW_TAG_structure_type};
    for (struct st_die die; st_rust_search_next(&search, &die);) {
        if (st_slice_starts(st_die_name(&die), "TaskStorage<")) {
            st_vec_add(sizes, st_max(st_rust_number(&die, DW_AT_byte_size), 1));
        }
    }
    st_sort_unique(sizes);
}

/* A task takes the first free slot, and leaves a poll function there. So the used ones come first.
 */
static void add_used_slots(const struct st_memory *memory, const struct st_rust_module *module,
                           struct st_address_range type_words, uint64_t slot_size,
                           st_address_ranges *out)
{
    unsigned word_size = module->index->word_size;
    for (uint64_t at = type_words.start; at < type_words.end; at += slot_size) {
        uint64_t code;
        struct st_die function;
        st_memory_sized_word(memory, at, word_size, &code);
        if (!code || !st_rust_function_at(module->index, code - module->bias, &function)) {
            return;
        }
        st_vec_add(out, (struct st_address_range){at, at + word_size});
    }
}

bool st_embassy_list_pools(const struct st_memory *memory, const struct st_rust_module *module,
                           st_address_ranges *out)
{
    struct st_rust_index *index = module->index;
    struct st_rust_field type_word =
        st_rust_find(st_rust_type_named(index, st_slice_of(NAMESPACE "::TaskHeader")), "poll_fn");
    if (!type_word.type) {
        return false;
    }

    ST_AUTO_FREE st_u64s sizes = {0};
    bool has_pools = false;
    list_slot_sizes(index, &sizes);
    ST_VEC_EACH (variable, &index->statics) {
        const struct st_rust_type *type = st_rust_static_type(index, variable->die);
        uint64_t start = variable->key + module->bias;
        bool is_arena = st_slice_starts(type->name, "Arena<");
        bool is_pool = st_slice_starts(type->name, "TaskPool<") ||
                       st_slice_starts(type->name, "TaskPoolHolder<");
        has_pools |= is_arena || is_pool;

        /* A program may also keep a task in a static of its own. */
        if (is_arena || (!is_pool && memmem(type->name.text, type->name.length, "TaskStorage<",
                                            strlen("TaskStorage<")))) {
            st_vec_add(out, (struct st_address_range){start, start + type->size});
        }
        for (size_t i = 0; is_pool && i < sizes.count; i++) {
            struct st_address_range words = {start + type_word.offset, start + type->size};
            if (type->size % sizes.items[i] == 0) {
                add_used_slots(memory, module, words, sizes.items[i], out);
            }
        }
    }
    return has_pools;
}

const struct st_runtime st_embassy = {
    .space = NAMESPACE,
    .function = "poll",
    .type = NAMESPACE "::TaskStorage",
    .lay_out = lay_out,
    .read_state = read_state,
};
