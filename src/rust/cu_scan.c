/* The one pass over a unit. It lists DIEs for the index, and reads as little of them as it can. */
#include "formats/dwarf/locations.h"
#include "rust/names.h"
#include "rust/search.h"

#define MOST_NAMESPACES_OPEN 256

/* All but `code`, which its reader frees. */
#define EACH_LIST(apply)                                                                           \
    apply(namespaces);                                                                             \
    apply(types);                                                                                  \
    apply(named_functions);                                                                        \
    apply(impls);                                                                                  \
    apply(polls);                                                                                  \
    apply(functions);                                                                              \
    apply(statics);                                                                                \
    apply(vtables);                                                                                \
    apply(escaping_states)

struct open_namespace {
    uint32_t index;
    uint64_t impl;  /* the path of the innermost impl around it, or 0 */
    bool is_listed; /* that impl has its function */
};

struct rust_cu_scan {
    const struct st_rust_index *index;
    struct st_rust_unit *out;
    struct st_die_walk walk;
    struct open_namespace open[MOST_NAMESPACES_OPEN];
    size_t open_count;
    struct st_die outer; /* the latest child of the root or of a namespace */
    bool lists_code;
    bool seeks_variables;
};

static bool has(const struct rust_cu_scan *self, enum st_slot slot)
{
    return self->walk.die.abbrev->slots & ST_HAS(slot);
}

static struct st_slice name_of(const struct rust_cu_scan *self)
{
    return has(self, ST_SLOT_NAME)
               ? st_unit_string(self->walk.die.unit, &self->walk.slots.values[ST_SLOT_NAME])
               : st_rust_own_string(&self->walk.die, DW_AT_name);
}

static uint64_t current_path(const struct rust_cu_scan *self)
{
    return self->open_count == 0
               ? 0
               : self->out->namespaces.items[self->open[self->open_count - 1].index].path;
}

static void list_die(struct rust_cu_scan *self, st_rust_keyed_dies *list, uint64_t key)
{
    st_vec_add(list, (struct st_rust_keyed_die){key, st_rust_ref(&self->walk.die)});
}

static uint32_t offset_in_unit(const struct rust_cu_scan *self)
{
    return (uint32_t)(st_rust_ref(&self->walk.die) - st_die_in_unit(self->walk.die.unit, 0));
}

static void list_by_path(struct rust_cu_scan *self, st_u64s *list)
{
    st_vec_add(list, st_rust_listed(current_path(self), offset_in_unit(self)));
}

static void open_namespace(struct rust_cu_scan *self)
{
    uint32_t number = (uint32_t)self->out->namespaces.count;
    struct open_namespace open = {.index = number};
    if (self->open_count > 0) {
        open = self->open[self->open_count - 1];
    }
    struct st_rust_namespace added = {
        .name = name_of(self),
        .start = offset_in_unit(self),
        .end = UINT32_MAX,
        .parent_distance = number - open.index,
    };
    added.path = st_rust_path(current_path(self), added.name);
    if (st_slice_starts(added.name, "{impl#")) {
        open = (struct open_namespace){.impl = added.path};
    }
    open.index = number;
    st_vec_add(&self->out->namespaces, added);
    self->open[self->open_count++] = open;
}

static void list_function(struct rust_cu_scan *self)
{
    uint64_t elf_addr;
    if (has(self, ST_SLOT_LOW_PC) &&
        st_unit_address(self->walk.die.unit, &self->walk.slots.values[ST_SLOT_LOW_PC], &elf_addr) &&
        (elf_addr != 0 || self->index->module->code.zero_size)) {
        list_die(self, &self->out->functions, elf_addr);
    }

    if (has(self, ST_SLOT_NAME)) {
        list_by_path(self, &self->out->named_functions);
    }

    struct open_namespace *open = self->open_count ? &self->open[self->open_count - 1] : NULL;
    if (!open || !open->impl || !has(self, ST_SLOT_LINKAGE_NAME)) {
        return;
    }
    if (!open->is_listed) {
        open->is_listed = true;
        list_die(self, &self->out->impls, open->impl);
    }
    if (open->impl == current_path(self) && has(self, ST_SLOT_NAME)) {
        list_die(self, &self->out->polls, 0);
        st_unit_prefetch_string(self->out->dwarf, &self->walk.slots.values[ST_SLOT_NAME]);
    }
}

static void list_variable(struct rust_cu_scan *self)
{
    uint64_t elf_addr;
    if (st_location_address(&self->walk.die, &elf_addr) && elf_addr != 0) {
        bool is_vtable = self->open_count == 0 && st_slice_ends(name_of(self), "::{vtable}");
        list_die(self, is_vtable ? &self->out->vtables : &self->out->statics, elf_addr);
    }
}

/* For a child of the root or of a namespace. */
static void list_outer(struct rust_cu_scan *self)
{
    const struct st_abbrev *abbrev = self->walk.die.abbrev;
    self->outer = self->walk.die;
    while (self->open_count >= self->walk.depth) {
        self->out->namespaces.items[self->open[--self->open_count].index].end =
            offset_in_unit(self);
    }

    if (abbrev->tag == DW_TAG_namespace && self->open_count < MOST_NAMESPACES_OPEN) {
        open_namespace(self);
        return;
    }
    if (abbrev->tag == DW_TAG_structure_type) {
        list_by_path(self, &self->out->types);
    } else if (abbrev->tag == DW_TAG_subprogram) {
        list_function(self);
    } else if (abbrev->tag == DW_TAG_variable) {
        list_variable(self);
    }
    if (!self->lists_code && (!self->seeks_variables || abbrev->tag != DW_TAG_subprogram)) {
        st_die_walk_skip_children(&self->walk);
    }
}

static void list_if_escaping(struct rust_cu_scan *self, uint64_t attribute)
{
    struct st_die type;
    if (st_die_follow(&self->walk.die, attribute, &type) &&
        st_rust_is_async_name(st_die_name(&type))) {
        st_vec_add(&self->out->escaping_states, st_rust_ref(&type));
    }
}

static bool is_in_core(const struct rust_cu_scan *self)
{
    return self->open_count > 0 &&
           st_slice_is(self->out->namespaces.items[self->open[0].index].name, "core");
}

/* For a DIE at any depth. Generic code outside `core` may poll a future that it is given. */
static void list_code(struct rust_cu_scan *self, bool is_outer)
{
    uint16_t tag = self->walk.die.abbrev->tag;
    if (tag == DW_TAG_subprogram) {
        list_die(self, &self->out->code, is_outer ? ST_NO_DIE : st_rust_ref(&self->outer));
    } else if (tag == DW_TAG_inlined_subroutine ||
               (tag == DW_TAG_variable && self->walk.depth == 1)) {
        list_die(self, &self->out->code, ST_NO_DIE);
    } else if (tag == DW_TAG_template_type_parameter && !is_in_core(self)) {
        list_if_escaping(self, DW_AT_type);
    } else if (tag == DW_TAG_structure_type) {
        struct st_slice name = name_of(self);
        if (st_rust_is_async_name(name) || st_slice_starts(name, "Pin<&mut ")) {
            list_die(self, &self->out->code, ST_NO_DIE);
        } else if (st_slice_ends(name, "{vtable_type}")) {
            list_if_escaping(self, DW_AT_containing_type);
        }
    }
}

/* The names of methods are far apart, so they are read last, when they have come from memory. */
static void keep_only_polls(struct st_rust_unit *unit)
{
    size_t kept = 0;
    ST_VEC_EACH (method, &unit->polls) {
        struct st_die die;
        if (st_rust_die_in(unit->dwarf, method->die, &die) &&
            st_rust_is_poll_name(st_rust_own_string(&die, DW_AT_name))) {
            unit->polls.items[kept++] = *method;
        }
    }
    unit->polls.count = kept;
}

void st_rust_scan_cu(const struct st_rust_index *index, const struct st_unit *unit,
                     enum st_index_depth depth, struct st_rust_unit *out)
{
#define CLEAR(list) out->list.count = 0
    EACH_LIST(CLEAR);
    CLEAR(code);
    out->dwarf = NULL;
    out->name = out->directory = (struct st_slice){0};
    out->has_variables = false;

    struct st_die root;
    if (unit->language != DW_LANG_Rust || unit->size > UINT32_MAX ||
        !st_die_at(unit, unit->root_at, &root)) {
        return;
    }
    out->dwarf = unit;
    out->name = st_die_name(&root);
    const struct st_unit *linked = unit->skeleton ? unit->skeleton : unit;
    out->directory = st_unit_string(linked, &linked->directory);

    struct rust_cu_scan self = {
        .index = index,
        .out = out,
        .lists_code = depth == ST_INDEX_ALL_CODE,
        .seeks_variables = !st_slice_starts(out->directory, "/rustc/"),
    };
    st_die_walk_begin(&self.walk, &root);
    while (st_die_walk_next(&self.walk)) {
        uint16_t tag = self.walk.die.abbrev->tag;
        bool is_outer = self.walk.depth <= self.open_count + 1;
        if (is_outer) {
            list_outer(&self);
        } else if (self.seeks_variables && self.outer.abbrev->tag == DW_TAG_subprogram &&
                   (tag == DW_TAG_formal_parameter || tag == DW_TAG_variable)) {
            out->has_variables = true;
            self.seeks_variables = false;
        }
        if (self.lists_code) {
            list_code(&self, is_outer);
        }
    }
    keep_only_polls(out);
}

struct st_rust_unit st_rust_unit_keep(struct st_rust_unit *unit, struct st_arena *arena)
{
    struct st_rust_unit copy = *unit;
#define COPY(list)                                                                                 \
    copy.list.items = st_must(                                                                     \
        st_arena_copy(arena, unit->list.items, unit->list.count * sizeof *unit->list.items))
    EACH_LIST(COPY);
    memset(&unit->code, 0, sizeof unit->code);
    return copy;
}

void st_rust_unit_free(struct st_rust_unit *unit)
{
#define FREE(list) st_vec_free(&unit->list)
    EACH_LIST(FREE);
    FREE(code);
}
