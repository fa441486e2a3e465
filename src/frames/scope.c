/* The variables that are in scope at an address: DWARF 5, 3.3.8 and 3.5. */
#include "formats/dwarf/locations.h"
#include "frames/reader.h"
#include "frames/type_name.h"

#define MOST_INLINED 512
#define MOST_VARIABLES 1024 /* of one call */

typedef ST_VEC(struct st_die) die_list;

struct scope_reader {
    struct st_frame_reader *reader;
    struct st_frame_module *module;
    uint64_t elf_addr;
    bool wants_locals;
    uint32_t depth;
    die_list concrete; /* of the call that is being read; one that was added has no unit */
    st_u64s origins;   /* of those; ST_NO_DIE for one that has none */
    ST_VEC(struct st_scoped_variable) variables;
};

static bool is_wanted(const struct scope_reader *self, const struct st_die *die)
{
    uint16_t tag = die->abbrev->tag;
    return tag == DW_TAG_formal_parameter || (tag == DW_TAG_variable && self->wants_locals);
}

static bool covers(const struct scope_reader *self, const struct st_die *die)
{
    return st_rust_covers(self->module->c_types, die, self->elf_addr);
}

/* Link-time optimization may put a function of one language into a unit of another. */
static struct st_rust_index *types_of(struct scope_reader *self, const struct st_unit *unit,
                                      const struct st_unit *fallback)
{
    struct st_frame_module *module = self->module;
    if ((unit->language ?: fallback->language) != DW_LANG_Rust) {
        return module->c_types;
    }
    if (!module->rust_types) {
        module->rust_types = st_rust_index_open_lazy(module->module);
        st_vec_add(&self->reader->rust_modules,
                   (struct st_rust_module){module->rust_types, module->bias});
    }
    return module->rust_types;
}

static void describe_type(struct scope_reader *self, struct st_scoped_variable *variable)
{
    struct st_die owner;
    st_die_inherited(&variable->die, DW_AT_type, &owner);
    struct st_rust_index *index = types_of(self, owner.unit, variable->die.unit);
    variable->type = st_rust_type_of(index, &variable->die, DW_AT_type);
    if (!index->is_for_c) {
        variable->type_name = st_rust_full_name(st_rust_classify(variable->type));
        return;
    }

    struct st_buffer *text = &self->reader->text;
    st_buffer_clear(text);
    st_put_c_type_of(text, &self->module->outlines, owner.unit->language ? &owner : &variable->die);
    variable->type_name = st_rust_string(index, text);
}

void st_describe_type(struct st_frame_reader *reader, struct st_frame_module *module,
                      struct st_scoped_variable *variable)
{
    describe_type(&(struct scope_reader){.reader = reader, .module = module}, variable);
}

static bool has_flag(const struct st_die *die, uint64_t attribute)
{
    struct st_die owner;
    return st_die_inherited(die, attribute, &owner).form != 0;
}

static void add_variable(struct scope_reader *self, const struct st_die *die)
{
    struct st_slice name = st_die_name(die);
    struct st_scoped_variable variable = {
        .die = *die,
        .depth = self->depth,
        .is_argument = die->abbrev->tag == DW_TAG_formal_parameter,
    };
    if (name.length == 0 || (!variable.is_argument && (has_flag(die, DW_AT_artificial) ||
                                                       has_flag(die, DW_AT_declaration)))) {
        return;
    }

    /* A static variable has its location in the abstract instance. */
    struct st_die owner;
    struct st_cursor unused;
    struct st_value location = st_die_inherited(die, DW_AT_location, &owner);
    variable.is_from_list = !st_value_block(owner.unit, &location, &unused);
    if (!st_location_at(&owner, self->elf_addr, &variable.location)) {
        variable.location = (struct st_cursor){0};
    }
    variable.line = (uint32_t)st_die_inherited(die, DW_AT_decl_line, &owner).number;
    variable.name = st_arena_string(&self->reader->arena, name);
    describe_type(self, &variable);
    st_vec_add(&self->variables, variable);
}

/* Lists a call's own variables. Moves *call to the one that is inlined into it here, if one is. */
static bool list_concrete(struct scope_reader *self, struct st_die *call)
{
    bool has_inner = false;
    struct st_die_walk walk;
    self->concrete.count = 0;
    self->origins.count = 0;
    for (st_die_walk_begin(&walk, call); st_die_walk_next(&walk);) {
        const struct st_die *die = &walk.die;
        uint16_t tag = die->abbrev->tag;
        if (is_wanted(self, die) && self->concrete.count < MOST_VARIABLES) {
            struct st_value origin = st_die_value(die, DW_AT_abstract_origin);
            st_vec_add(&self->concrete, *die);
            st_vec_add(&self->origins, st_die_referenced(die->unit, &origin));
        } else if (tag == DW_TAG_inlined_subroutine && !has_inner && covers(self, die)) {
            has_inner = true;
            *call = *die;
        }

        bool is_block = tag == DW_TAG_lexical_block || tag == DW_TAG_GNU_formal_parameter_pack;
        if (!is_block || (st_abbrev_has_code(die->abbrev) && !covers(self, die))) {
            st_die_walk_skip_children(&walk);
        }
    }
    return has_inner;
}

/* An instance may have its variables in another order, and lack those that were optimized out. */
static void add_as_declared(struct scope_reader *self, const struct st_die *abstract)
{
    struct st_die_walk walk;
    st_die_walk_begin(&walk, abstract);
    for (size_t count = 0; count < MOST_VARIABLES && st_die_walk_next(&walk);) {
        if (walk.die.abbrev->tag != DW_TAG_GNU_formal_parameter_pack) {
            st_die_walk_skip_children(&walk);
        }
        if (!is_wanted(self, &walk.die)) {
            continue;
        }

        st_die_ref ref = st_rust_ref(&walk.die);
        size_t i = 0;
        while (i < self->origins.count && self->origins.items[i] != ref) {
            i++;
        }
        add_variable(self, i < self->origins.count ? &self->concrete.items[i] : &walk.die);
        if (i < self->origins.count) {
            self->concrete.items[i].unit = NULL;
        }
        count++;
    }
}

/* Whether each of its parameters names the one that it is an instance of. */
static bool follows_abstract(const struct scope_reader *self)
{
    for (size_t i = 0; i < self->concrete.count; i++) {
        const struct st_die *die = &self->concrete.items[i];
        if (self->origins.items[i] == ST_NO_DIE && die->abbrev->tag == DW_TAG_formal_parameter &&
            st_die_name(die).length > 0) {
            return false;
        }
    }
    return true;
}

static bool add_call(struct scope_reader *self, struct st_die *call)
{
    struct st_die abstract;
    bool is_instance = st_die_value(call, DW_AT_abstract_origin).form &&
                       st_die_follow(call, DW_AT_abstract_origin, &abstract);
    bool has_inner = list_concrete(self, call);
    if (is_instance && follows_abstract(self)) {
        add_as_declared(self, &abstract);
    }
    ST_VEC_EACH (die, &self->concrete) {
        if (die->unit) {
            add_variable(self, die);
        }
    }
    return ++self->depth < MOST_INLINED && has_inner;
}

void st_code_scope_read_variables(struct st_frame_reader *reader, struct st_code_scope *scope,
                                  bool wants_locals)
{
    if (scope->has_variables && scope->has_locals == wants_locals) {
        return;
    }
    scope->has_variables = true;
    scope->has_locals = wants_locals;

    struct scope_reader self = {
        .reader = reader,
        .module = scope->module,
        .elf_addr = scope->lookup_pc - scope->module->bias,
        .wants_locals = wants_locals,
    };
    struct st_die call = scope->function->die;
    while (add_call(&self, &call)) {
    }

    size_t count = self.variables.count;
    struct st_scoped_variable *sorted =
        st_frame_reader_keep(reader, self.variables.items, count * sizeof *sorted);
    for (size_t end = count, first = count; end > 0; end = first) {
        while (first > 0 &&
               self.variables.items[first - 1].depth == self.variables.items[end - 1].depth) {
            first--;
        }
        memcpy(sorted + count - end, self.variables.items + first, (end - first) * sizeof *sorted);
    }
    scope->variables = sorted;
    scope->variable_count = (uint32_t)count;
    bool has_types = st_outline_of(&scope->module->outlines, scope->function->die.unit)->has_types;
    scope->call_count = count > 0 || has_types ? self.depth : 0;
    st_vec_free(&self.concrete);
    st_vec_free(&self.origins);
    st_vec_free(&self.variables);
}
