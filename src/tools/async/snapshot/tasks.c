/*
 * The tasks of runtimes that erase their futures' types. All that is known of runtimes is here.
 *
 * Each has a word in its header, the mark, that leads to a function which is generic over the
 * future. That function's name gives the types, and the types give the layout.
 */
#include "base/text.h"
#include "rust/names.h"
#include "rust/scopes.h"
#include "tools/async/snapshot/state.h"

#define HEADER_WORDS 32 /* a mark is among the first so many */
#define VTABLE_WORDS 8
#define MOST_REFERENCES (1U << 20) /* more is a pointer that the allocator has left there */
#define NO_SHAPE 1

struct st_task_layout {
    const struct runtime *runtime;
    struct st_rust_field mark; /* these are all from the header's start */
    struct st_rust_field state;
    struct st_rust_field future;
    struct st_rust_field id;
    struct st_rust_field owner;
    struct st_rust_field links[2]; /* to its scheduler, and to other tasks */
    uint64_t size;
};

struct runtime {
    const char *space;
    const char *function; /* the member of the vtable has this name too */
    const char *type;     /* it has the function's generic arguments */
    bool has_vtable;
    bool keeps_results; /* its `future` is an enum, which tells whether it has a job or an output */

    void (*lay_out)(struct st_snapshot *self, struct st_rust_type *type, uint64_t mark,
                    struct st_task_layout *shape);

    /* It may correct the candidate. A sighted header may be a stale copy. */
    enum st_task_state (*judge)(struct st_snapshot *self, const struct st_task_layout *shape,
                                bool is_scan_hit, struct st_root_candidate *task);
};

static struct st_rust_field field_in(struct st_rust_field whole, const char *name)
{
    struct st_rust_field field = st_rust_find(whole.type, name);
    field.offset += whole.offset;
    return field;
}

static struct st_rust_field target_of(struct st_rust_field pointer)
{
    return (struct st_rust_field){pointer.type ? st_rust_load(pointer.type)->target : NULL};
}

static uint64_t read_field(struct st_snapshot *self, uint64_t addr, struct st_rust_field field)
{
    unsigned size = field.type ? (unsigned)st_min(field.type->size, 8) : 0;
    return size ? st_cached_peek(&self->reader.memory, addr + field.offset, size) : 0;
}

static bool points_somewhere(struct st_snapshot *self, const struct st_root_candidate *task,
                             struct st_rust_field pointer)
{
    uint64_t unused;
    return st_cached_read(&self->reader.memory, read_field(self, task->header, pointer), 1,
                          &unused);
}

static void lay_out_tokio(struct st_snapshot *self, struct st_rust_type *type, uint64_t mark,
                          struct st_task_layout *shape)
{
    (void)self;
    (void)mark;
    struct st_rust_field cell = {type};
    struct st_rust_field header = field_in(cell, "header");
    shape->mark = field_in(header, "vtable");
    shape->state = field_in(header, "state");
    shape->owner = field_in(header, "owner_id");
    shape->id = field_in(cell, "task_id");
    shape->future = st_rust_unwrap(field_in(cell, "stage"));
    shape->links[0] = field_in(cell, "scheduler");
    shape->links[1] = field_in(cell, "owned");
    shape->size = type->size;
}

/* A task gets its owner once it is on the heap. One that only runs a closure never gets any. */
static enum st_task_state judge_tokio(struct st_snapshot *self, const struct st_task_layout *shape,
                                      bool is_scan_hit, struct st_root_candidate *task)
{
    enum {
        RUNNING = 1 << 0,
        COMPLETE = 1 << 1,
        CANCELLED = 1 << 5,
        FIRST_REFERENCE_BIT = 6
    };
    uint64_t state = read_field(self, task->header, shape->state);
    const struct st_rust_variant *stage;
    uint64_t owner = shape->owner.type ? read_field(self, task->header, shape->owner) : 1;
    if ((state & COMPLETE) || (state >> FIRST_REFERENCE_BIT) - 1 >= MOST_REFERENCES ||
        owner - 1 >= UINT32_MAX ||
        (is_scan_hit && !points_somewhere(self, task, shape->links[0])) ||
        st_value_variant(&self->reader, task->value, &stage) ||
        !st_slice_equal(stage->name, st_slice_of("Running")) || stage->members.count != 1) {
        return ST_NOT_A_TASK;
    }
    task->is_cancelled = state & CANCELLED;
    task->value.type = stage->members.items->type;
    task->value.addr += stage->members.items->offset;
    return state & RUNNING ? ST_TASK_RUNNING : ST_TASK_IDLE;
}

/* Its layout is computed, and kept behind the vtable. */
static void lay_out_async_task(struct st_snapshot *self, struct st_rust_type *type, uint64_t mark,
                               struct st_task_layout *shape)
{
    struct st_rust_field raw = {type};
    struct st_rust_field header = target_of(field_in(raw, "header"));
    shape->mark = field_in(header, "vtable");
    shape->state = field_in(header, "state");

    struct st_rust_field pointer = field_in(target_of(shape->mark), "layout_info");
    uint64_t layout = read_field(self, mark, pointer);
    shape->size = read_field(self, layout, field_in(target_of(pointer), "size"));
    shape->future.offset = read_field(self, layout, field_in(target_of(pointer), "offset_f"));
    shape->future.type = shape->future.offset ? target_of(field_in(raw, "future")).type : NULL;
    shape->links[0] = target_of(field_in(raw, "schedule"));
    shape->links[0].offset = read_field(self, layout, field_in(target_of(pointer), "offset_s"));
}

static enum st_task_state judge_async_task(struct st_snapshot *self,
                                           const struct st_task_layout *shape, bool is_scan_hit,
                                           struct st_root_candidate *task)
{
    enum {
        SCHEDULED = 1,
        RUNNING = 2,
        COMPLETED = 4,
        CLOSED = 8,
        HANDLE = 16,
        REFERENCE = 256
    };
    uint64_t state = read_field(self, task->header, shape->state);
    bool is_as_built = state == (SCHEDULED | HANDLE | REFERENCE); /* on the stack */
    bool has_future = !(state & COMPLETED) && (!(state & CLOSED) || (state & RUNNING));
    if (!has_future || state / REFERENCE >= MOST_REFERENCES ||
        (state < REFERENCE && !(state & HANDLE)) || (is_scan_hit && is_as_built)) {
        return ST_NOT_A_TASK;
    }
    return state & RUNNING ? ST_TASK_RUNNING : ST_TASK_IDLE;
}

static void lay_out_embassy(struct st_snapshot *self, struct st_rust_type *type, uint64_t mark,
                            struct st_task_layout *shape)
{
    (void)self;
    (void)mark;
    struct st_rust_field storage = {type};
    struct st_die die;
    shape->mark = field_in(storage, "poll_fn");
    shape->state = field_in(storage, "state");
    shape->future = field_in(storage, "future");
    shape->size = type->size;
    bool is_read = shape->future.type && st_rust_die(type->index, type->die, &die);
    shape->future.type = is_read ? st_rust_argument(type->index, &die, 0) : NULL;
}

static const struct st_rust_type *type_of_static(const struct st_rust_module *module,
                                                 const struct st_rust_keyed_die *variable)
{
    struct st_die die;
    return st_rust_die(module->index, variable->die, &die)
               ? st_rust_type_of(module->index, &die, DW_AT_type)
               : st_rust_type_at(module->index, ST_NO_DIE);
}

/* Before embassy-executor 0.8 the pools lie in one arena, and a static points at each. */
static uint64_t pool_in_arena(struct st_snapshot *self, const struct st_rust_module *module,
                              uint64_t header)
{
    uint64_t nearest = 0;
    ST_VEC_EACH (variable, &module->index->statics) {
        if (st_slice_is(type_of_static(module, variable)->name, "TaskPoolRef")) {
            uint64_t pool = st_cached_peek(&self->reader.memory, variable->key + module->bias,
                                           module->index->word_size);
            nearest = pool <= header ? st_max(nearest, pool) : nearest;
        }
    }
    return nearest;
}

/* The padding of a future can hold a copy of the mark, but a pool has its tasks side by side. */
static bool fits_its_pool(struct st_snapshot *self, const struct st_rust_module *module,
                          uint64_t header, uint64_t size)
{
    const struct st_rust_keyed_die *nearest = NULL;
    ST_VEC_EACH (variable, &module->index->statics) {
        if (variable->key + module->bias <= header && (!nearest || variable->key > nearest->key)) {
            nearest = variable;
        }
    }
    const struct st_rust_type *type = nearest ? type_of_static(module, nearest) : NULL;
    if (!type || header - module->bias - nearest->key >= type->size) {
        return false;
    }
    uint64_t pool = st_slice_starts(type->name, "TaskPool") ? nearest->key + module->bias
                    : st_slice_starts(type->name, "Arena<") ? pool_in_arena(self, module, header)
                                                            : header;
    return pool != 0 && (header - pool) % st_max(size, 1) == 0;
}

static enum st_task_state judge_embassy(struct st_snapshot *self,
                                        const struct st_task_layout *shape, bool is_scan_hit,
                                        struct st_root_candidate *task)
{
    enum {
        SPAWNED = 1,
        ALL_FLAGS = 7
    };
    uint64_t state = read_field(self, task->header, shape->state);
    const struct st_rust_module *module = st_module_holding(self->target, task->header);
    if (!(state & SPAWNED) || (state & UINT8_MAX) > ALL_FLAGS ||
        (is_scan_hit && !(module && fits_its_pool(self, module, task->header, shape->size)))) {
        return ST_NOT_A_TASK;
    }
    return ST_TASK_MAY_RUN;
}

static const struct runtime runtimes[] = {
    {"tokio::runtime::task::raw", "poll", "tokio::runtime::task::core::Cell", true, true,
     lay_out_tokio, judge_tokio},
    {"async_task::raw", "run", "async_task::raw::RawTask", true, false, lay_out_async_task,
     judge_async_task},
    {"embassy_executor::raw", "poll", "embassy_executor::raw::TaskStorage", false, false,
     lay_out_embassy, judge_embassy},
};

static bool is_in(struct st_rust_index *index, const struct runtime *runtime)
{
    return st_rust_has_namespace(index, st_rust_path_of(st_slice_of(runtime->space)));
}

bool st_may_have_tasks(const struct st_async_target *target)
{
    for (size_t i = 0; i < target->module_count * ST_COUNT(runtimes); i++) {
        if (is_in(target->modules[i / ST_COUNT(runtimes)].index,
                  &runtimes[i % ST_COUNT(runtimes)])) {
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

/* Tries the word `slot` bytes into the vtable at `mark`. */
static bool try_shape(struct st_snapshot *self, const struct st_rust_module *module, uint64_t mark,
                      uint64_t slot, struct st_task_layout *shape)
{
    const struct runtime *runtime = shape->runtime;
    uint64_t code = runtime->has_vtable ? st_cached_peek(&self->reader.memory, mark + slot,
                                                         module->index->word_size)
                                        : mark;
    struct st_die function;
    if (!find_function(module, code, runtime->space, runtime->function, &function)) {
        return false;
    }

    struct st_slice name = st_die_name(&function);
    size_t skipped = strlen(runtime->function);
    st_put(&self->text, runtime->type);
    st_put_bytes(&self->text, name.text + skipped, name.length - skipped);
    struct st_rust_type *type = st_rust_type_named(module->index, st_buffer_slice(&self->text));
    st_buffer_clear(&self->text);
    if (!type) {
        return false;
    }
    runtime->lay_out(self, type, mark, shape);
    struct st_rust_field expected = field_in(target_of(shape->mark), runtime->function);
    return shape->mark.type && shape->state.type && shape->future.type &&
           (!runtime->has_vtable || (expected.type && expected.offset == slot));
}

static const struct st_task_layout *find_shape(struct st_snapshot *self,
                                               const struct st_rust_module *module, uint64_t mark)
{
    uint64_t word = module->index->word_size;
    for (const struct runtime *runtime = runtimes; runtime < runtimes + ST_COUNT(runtimes);
         runtime++) {
        size_t count = runtime->has_vtable ? (mark % word == 0 ? VTABLE_WORDS : 0) : 1;
        for (size_t i = 0; i < count && is_in(module->index, runtime); i++) {
            struct st_task_layout shape = {runtime};
            if (try_shape(self, module, mark, i * word, &shape)) {
                const struct st_task_layout *kept =
                    st_arena_copy(&self->tree->arena, &shape, sizeof shape);
                self->out_of_memory |= !kept;
                return kept;
            }
        }
    }
    return NULL;
}

static const struct st_task_layout *shape_of(struct st_snapshot *self, uint64_t mark)
{
    const struct st_rust_module *module = st_module_holding(self->target, mark);
    uint64_t known = module ? st_map_get(&self->shapes, mark) : NO_SHAPE;
    if (!known) {
        known = (uintptr_t)find_shape(self, module, mark) ?: NO_SHAPE;
        self->out_of_memory |= !st_map_put(&self->shapes, mark, known);
    }
    return known == NO_SHAPE ? NULL : (const struct st_task_layout *)(uintptr_t)known;
}

bool st_marks_task(struct st_snapshot *self, uint64_t word, uint64_t *offset)
{
    const struct st_task_layout *shape = shape_of(self, word);
    *offset = shape ? shape->mark.offset : 0;
    return shape != NULL;
}

static const struct st_task_layout *shape_at(struct st_snapshot *self, uint64_t header)
{
    uint64_t word = self->target->modules[0].index->word_size;
    for (uint64_t offset = 0; header % word == 0 && offset < HEADER_WORDS * word; offset += word) {
        const struct st_task_layout *shape =
            shape_of(self, st_cached_peek(&self->reader.memory, header + offset, (unsigned)word));
        if (shape && shape->mark.offset == offset) {
            return shape;
        }
    }
    return NULL;
}

/* Whether a header is there, of a live task or not. */
bool st_propose_task(struct st_snapshot *self, uint64_t header, bool is_scan_hit)
{
    if (header == 0 || st_map_get(&self->tasks, header)) {
        return header != 0;
    }
    const struct st_task_layout *shape = shape_at(self, header);
    if (!shape) {
        return false;
    }

    struct st_root_candidate task = {
        .value = {st_rust_classify(shape->future.type), header + shape->future.offset,
                  ST_VIA_AWAIT},
        .shape = shape,
        .header = header,
        .order = shape->id.type ? read_field(self, header, shape->id) : header,
        .thread = ST_NONE,
        .holder = ST_NONE,
    };
    task.task = (uint8_t)shape->runtime->judge(self, shape, is_scan_hit, &task);
    bool may_guard = shape->runtime->keeps_results && (task.value.type->reach & ST_REACHES_GUARD);
    if ((task.task == ST_NOT_A_TASK && !may_guard) ||
        (is_scan_hit && st_malloc_refutes(&self->reader.malloc, header, shape->size))) {
        return true;
    }
    if (task.task == ST_NOT_A_TASK) {
        st_walker_push(self, unowned, (struct st_rust_value){task.value.type, task.value.addr});
    } else {
        self->out_of_memory |= !st_map_put(&self->tasks, header, ST_NONE);
        st_walker_push(self, candidates, task);
    }
    return true;
}

void st_queue_task_links(struct st_snapshot *self, const struct st_root_candidate *task)
{
    for (size_t i = 0; i < ST_COUNT(task->shape->links); i++) {
        const struct st_rust_field *link = &task->shape->links[i];
        if (link->type) {
            struct st_rust_value value = {st_rust_classify(link->type),
                                          task->header + link->offset};
            st_add_work_item(self, (struct st_work_item){value, ST_NONE, ST_NONE});
        }
    }
}

/* The W of a waker that was made from an Arc<W>, or NULL. */
static struct st_rust_type *woken_by(struct st_snapshot *self, uint64_t wake)
{
    const struct st_rust_module *module = st_module_holding(self->target, wake);
    struct st_die function;
    bool is_found =
        module && (find_function(module, wake, "alloc::task::raw_waker", "wake", &function) ||
                   find_function(module, wake, "futures_task::waker", "wake_arc_raw", &function));
    return is_found ? st_rust_argument(module->index, &function, 0) : NULL;
}

void st_follow_waker(struct st_snapshot *self, struct st_work_item waker)
{
    struct st_rust_type *type = waker.value.type;
    if (!type->fields) {
        struct st_rust_field fields[] = {
            st_rust_find(type, "data"), st_rust_find(type, "vtable"), {0}};
        fields[2] = field_in(target_of(fields[1]), "wake");
        type->fields = st_rust_keep(type->index, fields, sizeof fields);
    }
    const struct st_rust_field *fields = type->fields;
    uint64_t data = fields ? read_field(self, waker.value.addr, fields[0]) : 0;
    if (data == 0 || st_propose_task(self, data, false)) {
        return;
    }

    uint64_t vtable = read_field(self, waker.value.addr, fields[1]);
    uint64_t counts = data - 2ULL * type->index->word_size;
    struct st_rust_type *woken = woken_by(self, read_field(self, vtable, fields[2]));
    if (woken && st_malloc_state(&self->reader.malloc, counts, 0) != ST_CHUNK_FREE) {
        struct st_rust_value value = {st_rust_classify(woken), data, ST_PART_ELSEWHERE};
        st_add_work_item(self, (struct st_work_item){value, ST_NONE, ST_NONE});
    }
}

void st_note_task_handles(struct st_snapshot *self)
{
    ST_VEC_EACH (node, &self->nodes) {
        struct st_rust_type *type = node->value.type;
        if (!type || type->role != ST_RUST_TASK_HANDLE || !node->value.addr) {
            continue;
        }
        uint64_t header = read_field(self, node->value.addr, (struct st_rust_field){type});
        uint64_t task = st_map_get(&self->tasks, header);
        if (task != 0 && task != ST_NONE) {
            struct st_rust_value awaited = self->nodes.items[task - 1].value;
            st_put_format(&self->text, "waits for the task %s at ",
                          st_rust_type_label(awaited.type) ?: "");
            st_put_address(&self->text, awaited.addr);
            node->note = st_snapshot_text(self);
        }
    }
}
