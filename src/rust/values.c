#include "rust/values.h"

#include "rust/names.h"
#include "rust/scopes.h"

/* The words of a vtable. */
enum {
    VTABLE_DROP,
    VTABLE_SIZE,
    VTABLE_ALIGNMENT,
    VTABLE_FIRST_METHOD
};

#define MOST_METHODS 16
#define MOST_ITEMS (1U << 28)
#define NO_TYPE 1
#define DEEPEST_BTREE 24
#define BTREE_CAPACITY 11

void st_value_reader_init(struct st_value_reader *reader, struct st_rust_target target)
{
    *reader =
        (struct st_value_reader){.target = target, .malloc = {&reader->memory, target.libc_data}};
    st_memory_cache_init(&reader->memory, target.memory, target.block_size);
    reader->memory.page_at = target.page_at;
    st_arena_init(&reader->arena);
}

void st_value_reader_free(struct st_value_reader *reader)
{
    st_memory_cache_free(&reader->memory);
    st_malloc_free(&reader->malloc);
    st_vec_free(&reader->scratch_gaps);
    st_map_free(&reader->vtables);
    st_map_free(&reader->task_layouts);
    st_arena_free(&reader->arena);
}

const char *st_fault_text(enum st_fault fault)
{
    static const char *const texts[] = {
        [ST_FAULT_NONE] = "",
        [ST_FAULT_UNREADABLE] = "its memory cannot be read",
        [ST_FAULT_FREED] = "its memory has been freed",
        [ST_FAULT_BAD_TAG] = "its state is none that its type has",
        [ST_FAULT_BAD_VTABLE] = "its vtable pointer leads to no vtable",
        [ST_FAULT_BAD_LENGTH] = "its length makes no sense",
        [ST_FAULT_CYCLE] = "it awaits itself",
        [ST_FAULT_OPTIMIZED_OUT] = "the optimizer has dropped it",
        [ST_FAULT_UNKNOWN_TYPE] = "the debug data does not have its type",
    };
    return texts[fault];
}

uint64_t st_value_gap_size(const struct st_value_reader *reader, uint64_t addr, uint64_t size)
{
    const st_bytes *gaps = &reader->scratch_gaps;
    uint64_t first = addr - ST_SCRATCH_ADDR;
    uint64_t count = 0;
    for (uint64_t at = first; at < gaps->count && at - first < size; at++) {
        count += gaps->items[at];
    }
    return count;
}

const struct st_rust_module *st_module_holding(const struct st_rust_target *target,
                                               uint64_t runtime_addr)
{
    for (size_t i = 0; i < target->module_count; i++) {
        const struct st_rust_module *module = &target->modules[i];
        uint64_t elf_addr = runtime_addr - module->bias;
        if (elf_addr >= module->index->extent.start && elf_addr < module->index->extent.end) {
            return module;
        }
    }
    return NULL;
}

struct st_rust_type *st_rust_type_in(const struct st_rust_target *target, const char *name)
{
    for (size_t i = 0; i < target->module_count; i++) {
        struct st_rust_type *type = st_rust_type_named(target->modules[i].index, st_slice_of(name));
        if (type) {
            return st_rust_classify(type);
        }
    }
    return NULL;
}

/* Optimization can drop a vtable's DIE. That of a future is still known by its method `poll`. */
static struct st_rust_type *find_polled_type(struct st_value_reader *reader,
                                             const struct st_rust_module *module, uint64_t vtable)
{
    unsigned word = module->index->word_size;
    uint64_t size = st_cached_peek(&reader->memory, vtable + VTABLE_SIZE * (uint64_t)word, word);
    for (uint64_t slot = VTABLE_FIRST_METHOD; slot < VTABLE_FIRST_METHOD + MOST_METHODS; slot++) {
        struct st_die die;
        uint64_t method = st_cached_peek(&reader->memory, vtable + slot * word, word);
        if (!st_rust_function_at(module->index, method - module->bias, &die)) {
            break;
        }
        struct st_rust_type *type = st_rust_polled_by(module->index, &die);
        if (type && type->size == size) {
            return type;
        }
    }
    return NULL;
}

static struct st_rust_type *find_vtable_type(struct st_value_reader *reader, uint64_t runtime_addr)
{
    const struct st_rust_module *module = st_module_holding(&reader->target, runtime_addr);
    if (!module) {
        return NULL;
    }
    st_rust_index_complete(module->index);
    st_die_ref ref = st_map_get(&module->index->vtables, runtime_addr - module->bias);
    struct st_rust_type *type = ref ? st_rust_vtable_type(module->index, ref) : NULL;
    return type ? type : find_polled_type(reader, module, runtime_addr);
}

struct st_rust_type *st_vtable_type(struct st_value_reader *reader, uint64_t runtime_addr)
{
    uint64_t known = st_map_get(&reader->vtables, runtime_addr);
    if (!known) {
        struct st_rust_type *type = find_vtable_type(reader, runtime_addr);
        known = type ? (uintptr_t)type : NO_TYPE;
        st_must(st_map_put(&reader->vtables, runtime_addr, known));
    }
    return known == NO_TYPE ? NULL : (struct st_rust_type *)(uintptr_t)known;
}

enum st_fault st_value_variant(struct st_value_reader *reader, struct st_rust_value value,
                               const struct st_rust_variant **variant)
{
    const struct st_rust_type *type = value.type;
    uint64_t tag = 0;
    *variant = NULL;
    if (st_value_gap_size(reader, value.addr + type->tag_offset, type->tag_size)) {
        return ST_FAULT_OPTIMIZED_OUT;
    }
    if (type->tag_size &&
        !st_cached_read(&reader->memory, value.addr + type->tag_offset, type->tag_size, &tag)) {
        return ST_FAULT_UNREADABLE;
    }
    for (size_t i = 0; i < type->variant_count; i++) {
        if (type->variants[i].is_default) {
            *variant = &type->variants[i];
        } else if (type->variants[i].tag == tag) {
            *variant = &type->variants[i];
            break;
        }
    }
    return *variant ? ST_FAULT_NONE : ST_FAULT_BAD_TAG;
}

ST_INLINE void add_part(const struct st_parts_request *request, struct st_rust_value part)
{
    if ((part.type->reach & request->reach) || (part.how & ST_PART_DYN_FUTURE)) {
        st_vec_add(request->out, part);
    }
}

/* Appends `count` values that lie side by side, from `first` on. */
static enum st_fault add_items(struct st_value_reader *reader,
                               const struct st_parts_request *request, struct st_rust_value first,
                               uint64_t count)
{
    uint64_t size;
    uint64_t unused;
    if (count == 0 || first.type->size == 0 || !(first.type->reach & request->reach)) {
        return ST_FAULT_NONE;
    }
    if (__builtin_mul_overflow(count, first.type->size, &size) || count > MOST_ITEMS) {
        return ST_FAULT_BAD_LENGTH;
    }
    if (!st_cached_read(&reader->memory, first.addr, 1, &unused) ||
        !st_cached_read(&reader->memory, first.addr + size - 1, 1, &unused)) {
        return ST_FAULT_UNREADABLE;
    }
    for (uint64_t i = st_min(count, request->most); i > 0; i--) {
        add_part(request, first);
        first.addr += first.type->size;
    }
    return ST_FAULT_NONE;
}

static void add_members(const struct st_parts_request *request,
                        const struct st_rust_members *members, const struct st_rust_value *whole)
{
    uint64_t addr = whole->addr;
    if (request->reach == ST_REACHES_ROOT || request->reach == ST_REACHES_AWAITED) {
        members = st_rust_shortcut(whole->type->index, members, request->reach);
    }
    for (size_t i = 0; i < members->count; i++) {
        const struct st_rust_member *member = &members->items[i];
        if (!member->is_moved) {
            add_part(request, (struct st_rust_value){member->type, addr + member->offset});
        }
    }
}

static enum st_fault resolve_dyn(struct st_value_reader *reader, uint64_t vtable,
                                 struct st_rust_value *pointee)
{
    struct st_slice trait = st_rust_base_name(pointee->type->name);
    if (st_slice_ends(trait, "dyn core::future::future::Future")) {
        pointee->how |= ST_PART_DYN_FUTURE;
    }

    /* The vtable of a struct that ends in a dyn is for that end alone. */
    bool is_trait = pointee->type->path == 0;
    pointee->type = is_trait ? st_vtable_type(reader, vtable) : NULL;
    if (pointee->type) {
        return ST_FAULT_NONE;
    }
    uint64_t unused;
    return st_cached_read(&reader->memory, vtable, 1, &unused) ? ST_FAULT_UNKNOWN_TYPE
                                                               : ST_FAULT_BAD_VTABLE;
}

static enum st_fault add_pointee(struct st_value_reader *reader,
                                 const struct st_parts_request *request, struct st_rust_value value)
{
    const struct st_rust_type *type = value.type;
    unsigned word = type->index->word_size;
    struct st_rust_value pointee = {type->target, .how = ST_PART_ELSEWHERE};
    uint64_t extra = 1;
    if (type->access == ST_RUST_RAW || !type->target) {
        return ST_FAULT_NONE;
    }
    if (st_value_gap_size(reader, value.addr, type->size)) {
        return ST_FAULT_OPTIMIZED_OUT;
    }
    if (!st_cached_read(&reader->memory, value.addr, word, &pointee.addr) ||
        (type->kind != ST_RUST_POINTER &&
         !st_cached_read(&reader->memory, value.addr + word, word, &extra))) {
        return ST_FAULT_UNREADABLE;
    }

    enum st_fault fault = type->kind == ST_RUST_DYN ? resolve_dyn(reader, extra, &pointee) : 0;
    if (fault) {
        return fault;
    }
    if (type->access == ST_RUST_BOXED &&
        st_malloc_state(&reader->malloc, pointee.addr, 0) == ST_CHUNK_FREE) {
        return ST_FAULT_FREED;
    }
    if (type->kind == ST_RUST_SLICE) {
        return add_items(reader, request, pointee, extra);
    }
    if (pointee.type->size > 0 && !st_cached_read(&reader->memory, pointee.addr, 1, &extra)) {
        return ST_FAULT_UNREADABLE;
    }
    add_part(request, pointee);
    return ST_FAULT_NONE;
}

/*
 * Collections hide their items behind raw pointers. These are offsets in a collection, and then in
 * its nodes. Fields are found by name, so their order and the structs around them may change; a
 * collection that lacks one has no items.
 */
struct container_fields {
    bool is_known;
    struct st_rust_type *item;
    uint64_t pointer;
    uint64_t length;
    uint64_t capacity;
    uint64_t head;
    uint64_t next;
    uint64_t content;
    bool is_dyn;
};

static uint64_t offset_of(struct container_fields *fields, struct st_rust_type *type,
                          const char *name)
{
    struct st_rust_field field = st_rust_find(type, name);
    fields->is_known &= field.type != NULL;
    return field.offset;
}

/* What an Option holds, if it is one. */
static struct st_rust_field payload_of(struct st_rust_field field)
{
    field = st_rust_unwrap(field);
    for (size_t i = 0; field.type && i < field.type->variant_count; i++) {
        const struct st_rust_members *members = &field.type->variants[i].members;
        if (members->count == 1) {
            return (struct st_rust_field){members->items->type,
                                          field.offset + members->items->offset};
        }
    }
    return field;
}

/* Sets `pointer` to the field of this name, and gives the type that it points at. */
static struct st_rust_type *follow(struct container_fields *fields, struct st_rust_field whole,
                                   const char *name)
{
    struct st_rust_field pointer = st_rust_unwrap(payload_of(st_rust_find(whole.type, name)));
    fields->pointer = whole.offset + pointer.offset;
    fields->is_dyn = pointer.type && pointer.type->kind == ST_RUST_DYN;
    fields->is_known &= pointer.type && pointer.type->kind != ST_RUST_SLICE;
    return pointer.type ? st_rust_load(pointer.type)->target : NULL;
}

static void find_linked(struct container_fields *fields, struct st_rust_type *type)
{
    bool is_list = type->role == ST_RUST_LIST;
    struct st_rust_type *node =
        follow(fields, (struct st_rust_field){type}, is_list ? "head" : "head_all");
    struct st_rust_field content = st_rust_find(node, is_list ? "element" : "future");
    fields->next = offset_of(fields, node, is_list ? "next" : "next_all");
    fields->content = content.offset;
    fields->item = content.type;
}

static void find_btree(struct container_fields *fields, struct st_rust_type *type)
{
    struct st_rust_field root = payload_of(st_rust_find(type, "root"));
    struct st_rust_type *leaf = follow(fields, root, "node");
    fields->head = root.offset + offset_of(fields, root.type, "height");
    fields->capacity = offset_of(fields, type, "length");
    fields->length = offset_of(fields, leaf, "len");
    fields->content = offset_of(fields, leaf, "vals");
    fields->next = leaf ? leaf->size : 0; /* an inner node is a leaf, and then its edges */
}

static void find_fields(struct container_fields *fields, struct st_rust_type *type)
{
    struct st_rust_field found;
    switch (type->role) {
    case ST_RUST_DEQUE:
    case ST_RUST_VEC:
        fields->head = type->role == ST_RUST_DEQUE ? offset_of(fields, type, "head") : 0;
        fields->pointer = offset_of(fields, type, "ptr");
        fields->length = offset_of(fields, type, "len");
        fields->capacity = offset_of(fields, type, "cap");
        break;
    case ST_RUST_HASH_TABLE:
        fields->pointer = offset_of(fields, type, "ctrl");
        fields->length = offset_of(fields, type, "items");
        fields->capacity = offset_of(fields, type, "bucket_mask");
        break;
    case ST_RUST_COUNTED:
        found.type = follow(fields, (struct st_rust_field){type}, "ptr");
        fields->content =
            offset_of(fields, found.type, type->name.text[0] == 'A' ? "data" : "value");
        break;
    case ST_RUST_BTREE:
        find_btree(fields, type);
        break;
    case ST_RUST_ONCE:
        found = st_rust_unwrap(st_rust_find(type, "data"));
        found = found.type ? found : st_rust_unwrap(st_rust_find(type, "value"));
        fields->content = found.offset;
        fields->is_known = found.type && found.type->kind == ST_RUST_OPAQUE;
        break;
    default:
        find_linked(fields, type);
    }
}

static const struct container_fields *fields_of(struct st_rust_type *type)
{
    if (!type->fields) {
        struct container_fields fields = {.is_known = true, .item = type->target};
        find_fields(&fields, type);
        fields.is_known = fields.is_known && fields.item && st_rust_classify(fields.item);
        type->fields = st_rust_keep(type->index, &fields, sizeof fields);
    }
    return type->fields;
}

/* Whether a value of the role ST_RUST_ONCE is a static that has its content in a union. */
static bool is_lazy_static(struct st_value_reader *reader, struct st_rust_value value)
{
    return fields_of(value.type)->is_known && st_module_holding(&reader->target, value.addr);
}

struct container_walk {
    struct st_value_reader *reader;
    const struct st_parts_request *request;
    const struct container_fields *fields;
    unsigned word_size;
    uint64_t addr;
    uint64_t pointer;
    size_t first; /* in the request's output */
};

static uint64_t word_at(const struct container_walk *walk, uint64_t runtime_addr)
{
    return st_cached_peek(&walk->reader->memory, runtime_addr, walk->word_size);
}

static bool is_freed(const struct container_walk *walk, uint64_t runtime_addr)
{
    return st_malloc_state(&walk->reader->malloc, runtime_addr, 0) == ST_CHUNK_FREE;
}

static bool wants_more(const struct container_walk *walk)
{
    return walk->request->out->count - walk->first < walk->request->most;
}

static enum st_fault add_run(const struct container_walk *walk, uint64_t runtime_addr,
                             uint64_t count)
{
    struct st_rust_value first = {walk->fields->item, runtime_addr, ST_PART_ELSEWHERE};
    return add_items(walk->reader, walk->request, first, count);
}

static enum st_fault add_buffer(const struct container_walk *walk, bool is_ring)
{
    uint64_t length = word_at(walk, walk->addr + walk->fields->length);
    uint64_t capacity = word_at(walk, walk->addr + walk->fields->capacity);
    uint64_t head = is_ring ? word_at(walk, walk->addr + walk->fields->head) : 0;
    if (length == 0 || walk->fields->item->size == 0) {
        return ST_FAULT_NONE;
    }

    /* Optimized code often keeps no capacity where a variable says. */
    capacity = st_is_scratch(walk->addr) && !is_ring ? length : capacity;
    if (length > capacity || head >= capacity) {
        return ST_FAULT_BAD_LENGTH;
    }
    if (is_freed(walk, walk->pointer)) {
        return ST_FAULT_FREED;
    }
    uint64_t before_end = st_min(length, capacity - head);
    enum st_fault fault =
        add_run(walk, walk->pointer + head * walk->fields->item->size, before_end);
    return fault ? fault : add_run(walk, walk->pointer, length - before_end);
}

/* A control byte for each bucket follows the buckets, which lie in reverse. */
static enum st_fault add_buckets(const struct container_walk *walk)
{
    uint64_t left = word_at(walk, walk->addr + walk->fields->length);
    uint64_t mask = word_at(walk, walk->addr + walk->fields->capacity);
    uint64_t size = walk->fields->item->size;
    if (left == 0) {
        return ST_FAULT_NONE;
    }
    if ((mask & (mask + 1)) != 0 || left > mask || mask > MOST_ITEMS) {
        return ST_FAULT_BAD_LENGTH;
    }
    if (is_freed(walk, walk->pointer - st_align_up((mask + 1) * size, 16))) {
        return ST_FAULT_FREED;
    }

    for (uint64_t i = 0, control; i <= mask && left > 0 && wants_more(walk); i++) {
        if (!st_cached_read(&walk->reader->memory, walk->pointer + i, 1, &control)) {
            return ST_FAULT_UNREADABLE;
        }
        if (control < 0x80) {
            add_run(walk, walk->pointer - (i + 1) * size, 1);
            left--;
        }
    }
    return ST_FAULT_NONE;
}

/* It has only the values. `left` is what remains of the map's length, and bounds the work. */
static enum st_fault add_btree(const struct container_walk *walk, uint64_t node, uint64_t height,
                               uint64_t *left)
{
    uint64_t length = st_cached_peek(&walk->reader->memory, node + walk->fields->length, 2);
    if (length > BTREE_CAPACITY || height > DEEPEST_BTREE || length > *left) {
        return ST_FAULT_BAD_LENGTH;
    }
    *left -= length;

    enum st_fault fault = is_freed(walk, node) ? ST_FAULT_FREED : ST_FAULT_NONE;
    for (uint64_t i = 0; i <= length && !fault && wants_more(walk); i++) {
        if (height > 0) {
            uint64_t edge = word_at(walk, node + walk->fields->next + i * walk->word_size);
            fault = add_btree(walk, edge, height - 1, left);
        }
        if (i < length && !fault) {
            fault = add_run(walk, node + walk->fields->content + i * walk->fields->item->size, 1);
        }
    }
    return fault;
}

/* A cycle is found by Brent's method. */
static enum st_fault add_linked(const struct container_walk *walk)
{
    uint64_t landmark = 0;
    uint64_t count = 0;
    for (uint64_t node = walk->pointer; node != 0 && wants_more(walk);) {
        uint64_t next;
        if (node == landmark) {
            return ST_FAULT_CYCLE;
        }
        if (!st_cached_read(&walk->reader->memory, node + walk->fields->next, walk->word_size,
                            &next)) {
            return ST_FAULT_UNREADABLE;
        }
        add_run(walk, node + walk->fields->content, 1);
        count++;
        landmark = (count & (count - 1)) == 0 ? node : landmark;
        node = next;
    }
    return ST_FAULT_NONE;
}

/* Two counts come before the content, and the first is that of the owners. */
static enum st_fault add_counted(const struct container_walk *walk)
{
    uint64_t owners;
    if (!st_cached_read(&walk->reader->memory, walk->pointer, walk->word_size, &owners)) {
        return ST_FAULT_UNREADABLE;
    }
    if (owners == 0 || is_freed(walk, walk->pointer)) {
        return ST_FAULT_FREED;
    }
    if (!walk->fields->is_dyn) {
        return add_run(walk, walk->pointer + walk->fields->content, 1);
    }

    uint64_t word = walk->word_size;
    uint64_t vtable = word_at(walk, walk->addr + walk->fields->pointer + word);
    bool is_trait = walk->fields->item->path == 0;
    struct st_rust_type *type = is_trait ? st_vtable_type(walk->reader, vtable) : NULL;
    if (!type) {
        return ST_FAULT_UNKNOWN_TYPE;
    }
    uint64_t addr = walk->pointer + st_max(2 * word, word_at(walk, vtable + 2 * word));
    add_part(walk->request, (struct st_rust_value){type, addr, ST_PART_ELSEWHERE});
    return ST_FAULT_NONE;
}

/* A Vec does without its capacity. */
static bool has_gaps(const struct container_walk *walk, const struct st_rust_type *type)
{
    uint64_t size = st_value_gap_size(walk->reader, walk->addr, type->size);
    uint64_t capacity = walk->addr + walk->fields->capacity;
    return size > 0 && (type->role != ST_RUST_VEC ||
                        size > st_value_gap_size(walk->reader, capacity, walk->word_size));
}

static enum st_fault add_container_items(struct st_value_reader *reader, struct st_rust_value value,
                                         const struct st_parts_request *request)
{
    struct container_walk walk = {
        .reader = reader,
        .request = request,
        .fields = fields_of(value.type),
        .word_size = value.type->index->word_size,
        .addr = value.addr,
        .first = request->out->count,
    };
    if (!walk.fields->is_known || !(walk.fields->item->reach & request->reach)) {
        return walk.fields->is_known ? ST_FAULT_NONE : ST_FAULT_UNKNOWN_TYPE;
    }
    if (has_gaps(&walk, value.type)) {
        return ST_FAULT_OPTIMIZED_OUT;
    }
    if (!st_cached_read(&reader->memory, value.addr + walk.fields->pointer, walk.word_size,
                        &walk.pointer)) {
        return ST_FAULT_UNREADABLE;
    }

    uint64_t left;
    switch (value.type->role) {
    case ST_RUST_VEC:
    case ST_RUST_DEQUE:
        return add_buffer(&walk, value.type->role == ST_RUST_DEQUE);
    case ST_RUST_HASH_TABLE:
        return add_buckets(&walk);
    case ST_RUST_COUNTED:
        return add_counted(&walk);
    case ST_RUST_BTREE:
        left = st_min(word_at(&walk, value.addr + walk.fields->capacity), MOST_ITEMS);
        return walk.pointer ? add_btree(&walk, walk.pointer,
                                        word_at(&walk, value.addr + walk.fields->head), &left)
                            : ST_FAULT_NONE;
    case ST_RUST_ONCE:
        return add_run(&walk, value.addr + walk.fields->content, 1);
    default:
        return add_linked(&walk);
    }
}

enum st_fault st_value_parts(struct st_value_reader *reader, struct st_rust_value value,
                             const struct st_parts_request *request)
{
    const struct st_rust_type *type = value.type;
    const struct st_rust_variant *variant;
    enum st_fault fault = ST_FAULT_NONE;
    switch (type->kind) {
    case ST_RUST_POINTER:
    case ST_RUST_SLICE:
    case ST_RUST_DYN:
        return add_pointee(reader, request, value);
    case ST_RUST_ARRAY:
        value = (struct st_rust_value){type->target, value.addr};
        return value.type ? add_items(reader, request, value, type->count) : fault;
    case ST_RUST_ENUM:
    case ST_RUST_COROUTINE:
        fault = st_value_variant(reader, value, &variant);
        if (!fault) {
            add_members(request, &variant->members, &value);
        }
        return fault;
    case ST_RUST_STRUCT:
        if (type->target && (type->role != ST_RUST_ONCE || is_lazy_static(reader, value))) {
            return add_container_items(reader, value, request);
        }
        add_members(request, &type->members, &value);
        return fault;
    default:
        return fault;
    }
}
