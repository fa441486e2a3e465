#include "rust/runtimes/task.h"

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
    return ST_TASK_MAY_RUN;
}

const struct st_runtime st_embassy = {
    .space = "embassy_executor::raw",
    .function = "poll",
    .type = "embassy_executor::raw::TaskStorage",
    .lay_out = lay_out,
    .read_state = read_state,
};
