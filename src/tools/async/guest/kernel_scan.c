#include "tools/async/guest/kernel_scan.h"

#include "base/must.h"
#include "rust/names.h"
#include "rust/runtimes/task.h"
#include "tools/async/guest/hart_words.h"
#include "tools/async/guest/kernel_types.h"

#define MOST_VALUES (1 << 20)
#define MOST_BYTES (16 * ST_MIB) /* that are read from the target */
#define MOST_OWNERS (1 << 16)    /* of one task */

/* A value, and the path that led to it. An object is a static, an item, or a pointer's target. */
struct scan_item {
    struct st_rust_value value;
    struct st_rust_value object; /* that it lies in */
    struct st_rust_value holder; /* the object that points at that */
    bool is_hidden;              /* an unsafe step was made since the last future */
    bool is_in_future;           /* there is one on the path, */
    bool is_awaited;             /* and no shared pointer after it */
};

struct data_scan {
    struct st_guest *guest;
    struct st_value_reader *reader;
    struct st_kernel_scan *found;
    ST_VEC(struct scan_item) queue;
    size_t next;
    struct st_map seen;    /* by address and type */
    struct st_map objects; /* by address */
    st_u64s untyped;       /* the data pointers of wakers */
    st_rust_values parts;
};

void st_kernel_scan_free(struct st_kernel_scan *found)
{
    st_vec_free(&found->tasks);
    st_vec_free(&found->contexts);
    st_vec_free(&found->processes);
}

static uint64_t word_at(struct data_scan *scan, uint64_t runtime_addr)
{
    return st_cached_peek(&scan->reader->memory, runtime_addr, scan->guest->memory.arch->word_size);
}

/* `item` has the path of the part's whole. */
static void add_part(struct data_scan *scan, struct scan_item item, struct st_rust_value part)
{
    if (!(part.how & ST_PART_DYN_FUTURE) && !st_kernel_type_leads_on(scan->guest, part.type)) {
        return;
    }
    if (part.how & ST_PART_ELSEWHERE) {
        uint64_t key = part.addr ^ st_rust_identity(part.type);
        if (st_map_get(&scan->seen, key)) {
            return;
        }
        st_must(st_map_put(&scan->seen, key, 1));
        st_must(st_map_put(&scan->objects, part.addr, 1));
    }

    if ((part.how & ST_PART_ELSEWHERE) || item.value.type->kind == ST_RUST_ARRAY) {
        item.holder = item.object;
        item.object = part;
    }
    item.value = part;
    st_vec_add(&scan->queue, item);
}

static struct st_rust_value owner_of(const struct scan_item *item)
{
    bool is_whole = item->value.type == item->object.type && item->holder.type;
    return is_whole ? item->holder : item->object;
}

/* A Weak still points at the counts of a value that is dropped. The first is that of its owners. */
static bool is_dropped(struct data_scan *scan, struct st_rust_value value)
{
    struct st_slice name = st_rust_base_name(value.type->name);
    bool is_counted =
        st_slice_is(name, "ArcInner") || st_slice_is(name, "RcInner") || st_slice_is(name, "RcBox");
    return is_counted && word_at(scan, value.addr) == 0;
}

static void follow_raw_pointer(struct data_scan *scan, struct scan_item item)
{
    struct st_rust_type *type = item.value.type;
    struct st_rust_value target = {st_rust_classify(type->target), word_at(scan, item.value.addr),
                                   ST_PART_ELSEWHERE};
    if (type->kind == ST_RUST_DYN) {
        uint64_t vtable = word_at(scan, item.value.addr + type->index->word_size);
        target.type = target.type->path == 0 ? st_vtable_type(scan->reader, vtable) : NULL;
    }

    uint64_t unused;
    if (target.type && target.addr && type->kind != ST_RUST_SLICE &&
        st_cached_read(&scan->reader->memory, target.addr, 1, &unused) &&
        !is_dropped(scan, target)) {
        item.is_hidden = true;
        item.is_awaited = false;
        add_part(scan, item, target);
    }
}

static void follow_waker(struct data_scan *scan, struct scan_item item)
{
    uint64_t data = st_waker_data(scan->reader, item.value);
    if (data == 0 || st_task_layout_at(scan->reader, data)) {
        return;
    }
    struct st_rust_value woken = st_waker_target(scan->reader, item.value);
    if (woken.type) {
        item.is_awaited = false;
        add_part(scan, item, woken);
    } else {
        st_vec_add(&scan->untyped, data);
    }
}

/* Without a box, only a coroutine that is suspended can be told from a copy or a stray value. */
static bool is_live_future(struct data_scan *scan, struct st_rust_value future)
{
    bool is_boxed = future.how & ST_PART_DYN_FUTURE;
    const struct st_rust_variant *variant;
    if (future.type->kind != ST_RUST_COROUTINE) {
        return is_boxed;
    }
    return !st_value_variant(scan->reader, future, &variant) &&
           (variant->tag >= ST_COROUTINE_SUSPENDED ||
            (is_boxed && variant->tag == ST_COROUTINE_UNRESUMED));
}

static void note_future(struct data_scan *scan, struct scan_item *item)
{
    if (!item->is_awaited && is_live_future(scan, item->value)) {
        struct st_scanned_task task = {item->value, owner_of(item), item->is_hidden};
        st_vec_add(&scan->found->tasks, task);
    }
    item->is_hidden = false;
    item->is_in_future = item->is_awaited = true;
}

/* False if the value is no set of registers. */
static bool note_registers(struct data_scan *scan, const struct scan_item *item)
{
    enum st_register_group set = st_register_group_of(scan->guest, item->value.type);
    if (set == ST_GROUP_CONTEXT) {
        struct st_saved_context context = {
            .registers = st_read_saved_context(scan->guest, scan->reader, item->value),
            .owner = owner_of(item),
        };
        st_vec_add(&scan->found->contexts, context);
    } else if (set == ST_GROUP_TRAP_FRAME && !item->is_in_future) {
        /* The registers are often a struct of their own, in the one that is boxed. */
        bool fills_object = item->object.type->size < 2 * item->value.type->size;
        st_vec_add(&scan->found->processes,
                   fills_object && item->holder.type ? item->holder : item->object);
    }
    return set != ST_GROUP_NONE;
}

static void visit(struct data_scan *scan, struct scan_item item)
{
    struct st_rust_type *type = item.value.type;
    bool is_pointer = type->kind >= ST_RUST_POINTER && type->kind <= ST_RUST_DYN;
    if (type->is_future || ((item.value.how & ST_PART_DYN_FUTURE) && !is_pointer)) {
        note_future(scan, &item);
    }
    if (note_registers(scan, &item)) {
        return;
    }
    if (type->role == ST_RUST_WAKER) {
        follow_waker(scan, item);
        return;
    }
    if (is_pointer && type->access == ST_RUST_RAW && type->target) {
        follow_raw_pointer(scan, item);
        return;
    }

    /* A static's MaybeUninit is zero until it has a value. One in the heap may hold anything. */
    if (type->kind == ST_RUST_OPAQUE && type->target && !type->target->is_future &&
        st_module_holding(&scan->reader->target, item.value.addr)) {
        item.is_hidden = true;
        add_part(scan, item,
                 (struct st_rust_value){st_rust_classify(type->target), item.value.addr});
        return;
    }

    item.is_awaited &=
        type->role != ST_RUST_COUNTED && !(is_pointer && type->access == ST_RUST_SHARED);
    scan->parts.count = 0;
    st_value_parts(scan->reader, item.value,
                   &(struct st_parts_request){ST_REACHES_ALL, MOST_VALUES, &scan->parts});
    ST_VEC_EACH (part, &scan->parts) {
        add_part(scan, item, *part);
    }
}

static void drain_queue(struct data_scan *scan)
{
    while (scan->next < scan->queue.count && !scan->found->is_cut) {
        visit(scan, scan->queue.items[scan->next++]);
        scan->found->is_cut =
            scan->queue.count > MOST_VALUES || scan->guest->memory.bytes.count > MOST_BYTES;
    }
}

static void add_object(struct data_scan *scan, struct st_rust_type *type, uint64_t runtime_addr,
                       bool is_hidden)
{
    struct st_rust_value value = {type, runtime_addr, ST_PART_ELSEWHERE};
    add_part(scan, (struct scan_item){.value = value, .is_hidden = is_hidden}, value);
}

static void add_statics(struct data_scan *scan, const struct st_rust_module *module)
{
    struct st_rust_index *index = module->index;
    ST_VEC_EACH (variable, &index->statics) {
        if (variable->key >= index->extent.start && variable->key < index->extent.end) {
            add_object(scan, st_rust_classify(st_rust_static_type(index, variable->die)),
                       variable->key + module->bias, false);
        }
    }
}

/* The only type of task whose box of a future would have a future's vtable; or NULL. */
static const struct st_task_type *task_type_at(struct data_scan *scan, const st_task_types *types,
                                               uint64_t runtime_addr)
{
    const struct st_task_type *best = NULL;
    ST_VEC_EACH (task, types) {
        uint64_t box = runtime_addr + task->box_offset;
        uint64_t vtable = word_at(scan, box + scan->guest->memory.arch->word_size);
        const struct st_rust_type *future = st_vtable_type(scan->reader, vtable);
        if (!future || !future->is_future) {
            continue;
        }
        if (best && best->box_offset != task->box_offset) {
            return NULL;
        }
        best = best && best->type->size <= task->type->size ? best : task;
    }
    return best;
}

/* An executor's own waker is a bare pointer to its task, and one vtable serves all of them. */
static void follow_untyped_wakers(struct data_scan *scan, const st_task_types *types)
{
    for (size_t i = 0; i < scan->untyped.count; i++) {
        uint64_t data = scan->untyped.items[i];
        if (st_map_get(&scan->objects, data)) {
            continue;
        }
        const struct st_task_type *task = task_type_at(scan, types, data);
        if (task) {
            add_object(scan, task->type, data, true);
            drain_queue(scan);
        } else {
            st_must(st_map_put(&scan->objects, data, 1));
            scan->found->lost_waker_count++;
        }
    }
}

static void follow_task_in_hand(struct data_scan *scan, const st_task_types *types,
                                uint64_t runtime_addr)
{
    const struct st_task_type *task = task_type_at(scan, types, runtime_addr);
    if (!task) {
        return;
    }
    add_object(scan, task->type, runtime_addr, true);
    drain_queue(scan);

    uint64_t future = word_at(scan, runtime_addr + task->box_offset);
    ST_VEC_EACH (known, &scan->found->tasks) {
        known->is_hidden |= known->future.addr == future;
    }
}

/* Freed memory has a zero there, or the links of an allocator. */
static bool has_counts_at(struct data_scan *scan, uint64_t runtime_addr)
{
    uint64_t strong = word_at(scan, runtime_addr);
    uint64_t weak = word_at(scan, runtime_addr + scan->guest->memory.arch->word_size);
    return strong > 0 && strong <= MOST_OWNERS && weak > 0 && weak <= MOST_OWNERS;
}

/* A word that may be left over counts only if it points at a living Arc, or at its content. */
static void follow_hart(struct data_scan *scan, const st_task_types *types,
                        const struct st_hart *hart)
{
    ST_AUTO_FREE st_hart_words words = {0};
    uint64_t counts_size = 2ULL * scan->guest->memory.arch->word_size;
    st_list_hart_words(scan->guest, hart, &words);
    ST_VEC_EACH (word, &words) {
        if (word->is_kept || has_counts_at(scan, word->value - counts_size)) {
            follow_task_in_hand(scan, types, word->value);
        }
        if (has_counts_at(scan, word->value)) {
            follow_task_in_hand(scan, types, word->value + counts_size);
        }
    }
}

static void follow_untyped(struct data_scan *scan, const st_harts *harts)
{
    ST_AUTO_FREE st_task_types types = {0};
    st_list_task_types(scan->guest, &scan->reader->target, &types);
    if (types.count == 0) {
        return;
    }
    ST_VEC_EACH (hart, harts) {
        if (!st_view_of_hart(&scan->guest->memory, hart).is_user) {
            follow_hart(scan, &types, hart);
        }
    }
    follow_untyped_wakers(scan, &types);
}

void st_scan_kernel_data(struct st_guest *guest, struct st_value_reader *reader,
                         const st_harts *harts, struct st_kernel_scan *found)
{
    struct data_scan scan = {.guest = guest, .reader = reader, .found = found};
    for (size_t i = 0; i < reader->target.module_count; i++) {
        add_statics(&scan, &reader->target.modules[i]);
    }
    drain_queue(&scan);
    follow_untyped(&scan, harts);

    st_vec_free(&scan.queue);
    st_vec_free(&scan.untyped);
    st_vec_free(&scan.parts);
    st_map_free(&scan.seen);
    st_map_free(&scan.objects);
}
