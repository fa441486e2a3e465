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
#define NO_TYPE 1

void st_value_reader_init(struct st_value_reader *reader, struct st_rust_target target)
{
    *reader =
        (struct st_value_reader){.target = target, .malloc = {&reader->memory, target.libc_data}};
    st_memory_cache_init(&reader->memory, target.memory, target.block_size);
    st_arena_init(&reader->arena);
}

void st_value_reader_free(struct st_value_reader *reader)
{
    st_memory_cache_free(&reader->memory);
    st_malloc_free(&reader->malloc);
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
        [ST_FAULT_UNKNOWN_TYPE] = "the debug data does not have its type",
    };
    return texts[fault];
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

enum st_fault st_add_items(struct st_value_reader *reader, const struct st_parts_request *request,
                           struct st_rust_value first, uint64_t count)
{
    uint64_t size;
    uint64_t unused;
    if (count == 0 || first.type->size == 0 || !(first.type->reach & request->reach)) {
        return ST_FAULT_NONE;
    }
    if (__builtin_mul_overflow(count, first.type->size, &size) || count > ST_MOST_ITEMS) {
        return ST_FAULT_BAD_LENGTH;
    }
    if (!st_cached_read(&reader->memory, first.addr, 1, &unused) ||
        !st_cached_read(&reader->memory, first.addr + size - 1, 1, &unused)) {
        return ST_FAULT_UNREADABLE;
    }
    for (uint64_t i = st_min(count, request->most); i > 0; i--) {
        st_add_part(request, first);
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
            st_add_part(request, (struct st_rust_value){member->type, addr + member->offset});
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
        return st_add_items(reader, request, pointee, extra);
    }
    if (pointee.type->size > 0 && !st_cached_read(&reader->memory, pointee.addr, 1, &extra)) {
        return ST_FAULT_UNREADABLE;
    }
    st_add_part(request, pointee);
    return ST_FAULT_NONE;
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
        return value.type ? st_add_items(reader, request, value, type->count) : fault;
    case ST_RUST_ENUM:
    case ST_RUST_COROUTINE:
        fault = st_value_variant(reader, value, &variant);
        if (!fault) {
            add_members(request, &variant->members, &value);
        }
        return fault;
    case ST_RUST_STRUCT:
        if (type->target && (type->role != ST_RUST_ONCE || st_is_lazy_static(reader, value))) {
            return st_container_parts(reader, value, request);
        }
        add_members(request, &type->members, &value);
        return fault;
    default:
        return fault;
    }
}
