/* The one pass over a unit. It jumps over the insides of types and functions. */
#include "formats/dwarf/locations.h"
#include "rust/index.h"

#define MOST_NAMESPACES_OPEN 256

struct open_namespace {
    uint32_t index;
    uint64_t impl; /* the path of the innermost impl around it, or 0 */
    bool is_noted; /* that impl has its function */
};

struct rust_cu_scan {
    const struct st_rust_index *index;
    struct st_rust_unit *out;
    struct st_die_walk walk;
    struct open_namespace open[MOST_NAMESPACES_OPEN];
    size_t open_count;
    bool seeks_variables;
    bool ok;
};

static bool has(const struct rust_cu_scan *self, enum st_slot slot)
{
    return self->walk.entry.abbrev->slots & ST_HAS(slot);
}

static struct st_slice name_of(const struct rust_cu_scan *self)
{
    struct st_value name = st_die_value(&self->walk.entry, DW_AT_name);
    return st_unit_string(self->walk.entry.unit, &name);
}

static uint64_t current_path(const struct rust_cu_scan *self)
{
    return self->open_count == 0
               ? 0
               : self->out->namespaces.items[self->open[self->open_count - 1].index].path;
}

static void note(struct rust_cu_scan *self, st_rust_keyed_dies *notes, uint64_t key)
{
    self->ok &= st_vec_push(notes, (struct st_rust_keyed_die){key, st_rust_ref(&self->walk.entry)});
}

static void open_namespace(struct rust_cu_scan *self)
{
    struct open_namespace open = {ST_NO_NAMESPACE};
    if (self->open_count > 0) {
        open = self->open[self->open_count - 1];
    }
    struct st_rust_namespace added = {
        .name = name_of(self),
        .start = st_rust_ref(&self->walk.entry),
        .end = UINT64_MAX,
        .parent = open.index,
    };
    added.path = st_rust_path(current_path(self), added.name);
    if (st_slice_starts(added.name, "{impl#")) {
        open = (struct open_namespace){.impl = added.path};
    }
    open.index = (uint32_t)self->out->namespaces.count;
    if (st_vec_push(&self->out->namespaces, added)) {
        self->open[self->open_count++] = open;
    } else {
        self->ok = false;
    }
}

static void note_function(struct rust_cu_scan *self)
{
    uint64_t elf_addr;
    if (has(self, ST_SLOT_LOW_PC) &&
        st_unit_address(self->walk.entry.unit, &self->walk.die.values[ST_SLOT_LOW_PC], &elf_addr) &&
        (elf_addr != 0 || self->index->module->code.zero_size)) {
        note(self, &self->out->functions, elf_addr);
    }

    if (has(self, ST_SLOT_NAME)) {
        note(self, &self->out->named_functions, current_path(self));
    }

    struct open_namespace *open = self->open_count ? &self->open[self->open_count - 1] : NULL;
    if (!open || !open->impl || !has(self, ST_SLOT_LINKAGE_NAME)) {
        return;
    }
    if (!open->is_noted) {
        open->is_noted = true;
        note(self, &self->out->impls, open->impl);
    }
    struct st_slice name = open->impl == current_path(self) ? name_of(self) : st_slice_of("");
    if (st_slice_starts(name, "poll<") || st_slice_equal(name, st_slice_of("poll"))) {
        note(self, &self->out->polls, 0);
    }
}

static void note_variable(struct rust_cu_scan *self)
{
    uint64_t elf_addr;
    if (st_location_address(&self->walk.entry, &elf_addr) && elf_addr != 0) {
        bool is_vtable = self->open_count == 0 && st_slice_ends(name_of(self), "::{vtable}");
        note(self, is_vtable ? &self->out->vtables : &self->out->statics, elf_addr);
    }
}

/* For a child of the root or of a namespace. */
static void note_entry(struct rust_cu_scan *self)
{
    const struct st_abbrev *abbrev = self->walk.entry.abbrev;
    while (self->open_count >= self->walk.depth) {
        self->out->namespaces.items[self->open[--self->open_count].index].end =
            st_rust_ref(&self->walk.entry);
    }

    if (abbrev->tag == DW_TAG_namespace && self->open_count < MOST_NAMESPACES_OPEN) {
        open_namespace(self);
        return;
    }
    if (abbrev->tag == DW_TAG_structure_type) {
        note(self, &self->out->types, current_path(self));
    } else if (abbrev->tag == DW_TAG_subprogram) {
        note_function(self);
    } else if (abbrev->tag == DW_TAG_variable) {
        note_variable(self);
    }
    if (!self->seeks_variables || abbrev->tag != DW_TAG_subprogram) {
        st_die_walk_skip_children(&self->walk);
    }
}

bool st_rust_scan_cu(const struct st_rust_index *index, uint64_t offset, struct st_rust_unit *out)
{
    struct st_error err;
    struct st_die root;
    const struct st_unit *unit = st_unit_holding(index->dwarf, offset, &err);
    if (!unit) {
        return err.code != ENOMEM;
    }
    out->is_split = unit->split_name.form != 0;
    if (unit->language != DW_LANG_Rust || !st_die_at(unit, unit->root_at, &root)) {
        return true;
    }

    struct rust_cu_scan self = {.index = index, .out = out, .ok = true};
    out->name = st_die_name(&root);
    out->directory = st_unit_string(unit, &unit->directory);
    self.seeks_variables = !st_slice_starts(out->directory, "/rustc/");
    st_die_walk_begin(&self.walk, &root);
    while (self.ok && st_die_walk_next(&self.walk)) {
        uint16_t tag = self.walk.entry.abbrev->tag;
        if (self.walk.depth <= self.open_count + 1) {
            note_entry(&self);
        } else if (tag == DW_TAG_formal_parameter || tag == DW_TAG_variable) {
            out->has_variables = true;
            self.seeks_variables = false;
        }
    }
    return self.ok;
}
