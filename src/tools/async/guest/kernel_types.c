#include "tools/async/guest/kernel_types.h"

#include <stdio.h>

#include "base/must.h"
#include "rust/names.h"

#define LONGEST_NAME 8     /* of a register */
#define FEWEST_PRESERVED 8 /* registers in a context, besides the two that it must have */
#define FEWEST_IN_FRAME 28 /* a trap frame may leave out the zero, gp and tp */
#define DEEPEST_NESTING 16 /* of a box in its task */
#define NO_BOX UINT64_MAX

/* The values in st_guest.leads, whose keys are types. */
enum {
    LEADS_NOWHERE = 1,
    LEADS_ON,
};

/* Where a struct has each register. */
struct register_offsets {
    uint32_t known;
    uint64_t of[ST_REGISTER_COUNT];
};

static void add_register(const struct st_guest *guest, struct register_offsets *offsets,
                         struct st_slice name, uint64_t offset)
{
    int number = name.length <= LONGEST_NAME ? guest->memory.system->register_named(name) : -1;
    if (number >= 0) {
        offsets->known |= 1U << number;
        offsets->of[number] = offset;
    }
}

static struct register_offsets find_registers(const struct st_guest *guest,
                                              struct st_rust_type *type)
{
    struct register_offsets offsets = {0};
    uint64_t word = guest->memory.arch->word_size;
    if (type->kind != ST_RUST_STRUCT || type->size < FEWEST_PRESERVED * word) {
        return offsets;
    }
    for (size_t i = 0; i < type->members.count; i++) {
        const struct st_rust_member *member = &type->members.items[i];
        if (member->type->size == word) {
            add_register(guest, &offsets, member->name, member->offset);
        }

        uint64_t count = member->type->kind == ST_RUST_ARRAY ? member->type->count : 0;
        bool has_words = count <= ST_REGISTER_COUNT && count * word == member->type->size;
        bool has_all = count + 1 >= ST_REGISTER_COUNT && st_rust_mentions(member->name, "reg");
        for (uint64_t k = 0; has_words && k < count; k++) {
            char name[2 * LONGEST_NAME + ST_SLACK] = {0};
            snprintf(name, sizeof name, "%.*s%u", (int)st_min(member->name.length, LONGEST_NAME),
                     member->name.text, (unsigned)k);
            add_register(guest, &offsets, st_slice_of(name), member->offset + k * word);
            offsets.known |= (uint32_t)has_all << k;
        }
    }
    return offsets;
}

enum st_register_group st_register_group_of(const struct st_guest *guest, struct st_rust_type *type)
{
    const struct st_arch *arch = guest->memory.arch;
    uint32_t known = find_registers(guest, type).known;
    uint32_t needed = 1U << arch->link | 1U << arch->sp;
    if (__builtin_popcount(known) >= FEWEST_IN_FRAME) {
        return ST_GROUP_TRAP_FRAME;
    }
    bool is_context = (known & needed) == needed &&
                      __builtin_popcount(known & arch->preserved) >= FEWEST_PRESERVED;
    return is_context ? ST_GROUP_CONTEXT : ST_GROUP_NONE;
}

struct st_registers st_read_saved_context(const struct st_guest *guest,
                                          struct st_value_reader *reader,
                                          struct st_rust_value context)
{
    const struct st_arch *arch = guest->memory.arch;
    struct register_offsets offsets = find_registers(guest, context.type);
    struct st_registers registers = {0};
    for (unsigned i = 0; i < ST_REGISTER_COUNT; i++) {
        if (offsets.known >> i & 1) {
            uint64_t addr = context.addr + offsets.of[i];
            st_register_set(&registers, i, st_cached_peek(&reader->memory, addr, arch->word_size));
        }
    }
    registers.pc = registers.values[arch->link];
    return registers;
}

/* A walk over types, each once. */
struct type_walk {
    st_rust_types queue;
    struct st_map seen;
};

static void add_type(struct type_walk *walk, struct st_rust_type *type)
{
    if (type && !st_map_get(&walk->seen, (uintptr_t)type)) {
        st_must(st_map_put(&walk->seen, (uintptr_t)type, 1));
        st_vec_add(&walk->queue, st_rust_classify(type));
    }
}

/* The members, and then those of each variant. */
static const struct st_rust_members *member_list(const struct st_rust_type *type, size_t index)
{
    return index == 0 ? &type->members : &type->variants[index - 1].members;
}

static void add_parts(struct type_walk *walk, const struct st_rust_type *type)
{
    add_type(walk, type->target);
    for (size_t list = 0; list <= type->variant_count; list++) {
        const struct st_rust_members *members = member_list(type, list);
        for (size_t i = 0; i < members->count; i++) {
            add_type(walk, members->items[i].type);
        }
    }
}

static void free_walk(struct type_walk *walk)
{
    st_vec_free(&walk->queue);
    st_map_free(&walk->seen);
}

bool st_kernel_type_leads_on(struct st_guest *guest, struct st_rust_type *type)
{
    uint64_t known = st_map_get(&guest->leads, (uintptr_t)type);
    if (known || (type->reach & ST_REACHES_ROOT)) {
        return known != LEADS_NOWHERE;
    }

    ST_CLEANUP(free_walk) struct type_walk walk = {0};
    add_type(&walk, type);
    for (size_t i = 0; i < walk.queue.count; i++) {
        struct st_rust_type *part = walk.queue.items[i];
        known = st_map_get(&guest->leads, (uintptr_t)part);
        if (known == LEADS_ON || (part->reach & ST_REACHES_ROOT) ||
            (!known && st_register_group_of(guest, part) != ST_GROUP_NONE)) {
            return st_must(st_map_put(&guest->leads, (uintptr_t)type, LEADS_ON));
        }
        if (!known) {
            add_parts(&walk, part);
        }
    }

    ST_VEC_EACH (part, &walk.queue) {
        st_must(st_map_put(&guest->leads, (uintptr_t)*part, LEADS_NOWHERE));
    }
    return false;
}

static uint64_t find_box(const struct st_rust_type *type, unsigned depth)
{
    if (type->kind == ST_RUST_DYN) {
        bool is_box = type->access == ST_RUST_BOXED && type->target &&
                      st_rust_mentions(st_rust_base_name(type->target->name), "::Future");
        return is_box ? 0 : NO_BOX;
    }

    bool may_have_box = (type->reach & ST_REACHES_AWAITED) && type->kind != ST_RUST_COROUTINE;
    for (size_t list = 0; may_have_box && depth > 0 && list <= type->variant_count; list++) {
        const struct st_rust_members *members = member_list(type, list);
        for (size_t i = 0; i < members->count; i++) {
            uint64_t offset = find_box(members->items[i].type, depth - 1);
            if (offset != NO_BOX) {
                return members->items[i].offset + offset;
            }
        }
    }
    return NO_BOX;
}

void st_list_task_types(struct st_guest *guest, const struct st_rust_target *kernel,
                        st_task_types *types)
{
    ST_CLEANUP(free_walk) struct type_walk walk = {0};
    for (size_t i = 0; i < kernel->module_count; i++) {
        struct st_rust_index *index = kernel->modules[i].index;
        ST_VEC_EACH (variable, &index->statics) {
            add_type(&walk, st_rust_static_type(index, variable->die));
        }
    }

    for (size_t i = 0; i < walk.queue.count; i++) {
        struct st_rust_type *type = walk.queue.items[i];
        if (!st_kernel_type_leads_on(guest, type)) {
            continue;
        }
        add_parts(&walk, type);

        /* The pointer of a waker is to the content of an Arc, and not to its counts. */
        struct st_rust_type *target =
            type->kind == ST_RUST_POINTER || type->role == ST_RUST_COUNTED ? type->target : NULL;
        bool is_struct = target && target->kind == ST_RUST_STRUCT && !target->role &&
                         !st_slice_starts(target->name, "ArcInner<");
        uint64_t offset = is_struct ? find_box(target, DEEPEST_NESTING) : NO_BOX;
        if (offset != NO_BOX) {
            st_vec_add(types, (struct st_task_type){target, offset});
        }
    }
}
