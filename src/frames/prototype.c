#include "frames/prototype.h"

#include "frames/reader.h"
#include "rust/die.h"

static enum st_prototype_language language_of(const struct st_die *function)
{
    struct st_die declared;
    st_die_inherited(function, DW_AT_name, &declared);
    switch (declared.unit->language ?: function->unit->language) {
    case DW_LANG_Rust:
        return ST_PROTOTYPE_RUST;
    case DW_LANG_C89:
    case DW_LANG_C:
    case DW_LANG_C99:
    case DW_LANG_C11:
    case DW_LANG_C17:
        return ST_PROTOTYPE_C;
    default:
        return ST_PROTOTYPE_CXX;
    }
}

/* A scope leaves such a parameter out, though it takes a register. */
static bool has_unnamed_parameter(const struct st_die *function)
{
    struct st_die_walk walk;
    for (st_die_walk_begin(&walk, function); st_die_walk_next(&walk);) {
        uint16_t tag = walk.die.abbrev->tag;
        if (tag == DW_TAG_formal_parameter && st_die_name(&walk.die).length == 0) {
            return true;
        }
        if (tag != DW_TAG_GNU_formal_parameter_pack) {
            st_die_walk_skip_children(&walk);
        }
    }
    return false;
}

static void read_parameters(struct st_frame_reader *reader, const struct st_code_scope *scope,
                            struct st_prototype *prototype)
{
    ST_AUTO_FREE ST_VEC(struct st_parameter) all = {0};
    for (size_t i = 0; i < scope->variable_count; i++) {
        const struct st_scoped_variable *variable = &scope->variables[i];

        /* GCC declares these for each constructor and destructor, and only some have them. */
        bool is_absent =
            !st_cursor_left(&variable->location) &&
            (!strcmp(variable->name, "__in_chrg") || !strcmp(variable->name, "__vtt_parm"));
        if (variable->is_argument && variable->depth == 0 && !is_absent) {
            st_vec_add(&all, (struct st_parameter){variable->name, variable->type_name,
                                                   variable->type, variable->location});
        }
    }
    prototype->parameters = st_frame_reader_keep(reader, all.items, all.count * sizeof *all.items);
    prototype->count = all.count;
}

const struct st_prototype *st_prototype_at(struct st_frame_reader *reader, uint64_t runtime_addr)
{
    struct st_code_scope *scope = st_code_scope_at(reader, runtime_addr);
    if (!scope->function || scope->entry != runtime_addr) {
        return NULL;
    }
    st_code_scope_read_variables(reader, scope, false);
    if (scope->call_count == 0) {
        return NULL;
    }

    const struct st_die *function = &scope->function->die;
    struct st_die owner;
    bool is_optimized = st_die_value(function, DW_AT_call_all_calls).form ||
                        st_die_value(function, DW_AT_GNU_all_call_sites).form;
    struct st_prototype prototype = {
        .language = language_of(function),
        .is_as_declared =
            st_die_inherited(function, DW_AT_calling_convention, &owner).number != DW_CC_nocall,
        .has_unnamed = has_unnamed_parameter(function),
        .may_drop_unused = !scope->function->is_from_gcc,
        .may_drop_result = !scope->function->is_from_gcc && is_optimized &&
                           !st_die_inherited(function, DW_AT_external, &owner).form,
    };
    read_parameters(reader, scope, &prototype);

    struct st_scoped_variable result = {.die = *function};
    if (st_die_inherited(function, DW_AT_type, &owner).form) {
        st_describe_type(reader, scope->module, &result);
        prototype.result =
            (struct st_parameter){.type_name = result.type_name, .type = result.type};
    }
    return st_frame_reader_keep(reader, &prototype, sizeof prototype);
}

struct st_slice st_value_text(struct st_frame_reader *reader, struct st_memory memory,
                              struct st_rust_type *type, const uint8_t *bytes,
                              uint64_t runtime_addr)
{
    struct st_value_reader *values = &reader->values;
    values->target.modules = reader->rust_modules.items;
    values->target.module_count = reader->rust_modules.count;
    values->memory.source = memory;
    values->memory.scratch.count = values->scratch_gaps.count = 0;
    st_must(!bytes || st_vec_append(&values->memory.scratch, bytes, type->size));

    st_buffer_clear(&reader->text);
    st_put_frame_value(reader,
                       (struct st_rust_value){type, bytes ? ST_SCRATCH_ADDR : runtime_addr});
    st_must(!reader->text.failed);
    return st_buffer_slice(&reader->text);
}
