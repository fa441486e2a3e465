#include "formats/dwarf/source_facts.h"

#include "base/text.h"

struct fact_collector {
    struct st_die_reader *die_reader;
    struct st_slice path;
    struct st_source_facts *facts;
};

void st_source_facts_init(struct st_source_facts *facts)
{
    *facts = (struct st_source_facts){0};
    st_arena_init(&facts->arena);
}

void st_source_facts_free(struct st_source_facts *facts)
{
    st_vec_free(&facts->names);
    st_arena_free(&facts->arena);
}

static void add_name(const struct fact_collector *collector, const struct st_die *die)
{
    struct st_declaration declared = st_die_reader_declaration(collector->die_reader, die);
    struct st_die owner;
    if (!declared.path || !declared.line ||
        !st_slice_equal(st_text_slice(declared.path), collector->path) ||
        st_die_inherited(die, DW_AT_artificial, &owner).form) {
        return;
    }

    uint64_t column = 0;
    struct st_value value = st_die_inherited(die, DW_AT_decl_column, &owner);
    (void)st_value_constant(&value, &column);
    struct st_declared_name name = {
        .name = st_text_chars(st_text_new(&collector->facts->arena, st_die_name(die))),
        .line = declared.line,
        .column = (uint32_t)column,
    };
    collector->die_reader->out_of_memory |=
        !name.name || !st_vec_push(&collector->facts->names, name);
}

static void collect_unit(const struct st_die *root, void *context)
{
    const struct fact_collector *collector = context;
    const uint8_t *md5 = st_die_reader_file_md5(collector->die_reader, root->unit, collector->path);
    if (md5) {
        collector->facts->has_md5 = true;
        memcpy(collector->facts->md5, md5, ST_MD5_SIZE);
        return;
    }

    /* Rust's loops, awaits and closures have many variables that are not in the text. */
    bool takes_variables = root->unit->language != DW_LANG_Rust;

    /* After link-time optimization, the unit has only inlined calls of other files' functions. */
    struct st_die_walk walk;
    st_die_walk_begin(&walk, root);
    while (st_die_walk_next(&walk)) {
        uint16_t tag = walk.die.abbrev->tag;
        if (walk.die.abbrev->jumps_in & ST_IN_FUNCTION) {
            st_die_walk_skip_children(&walk);
        }
        if (tag == DW_TAG_subprogram || tag == DW_TAG_inlined_subroutine ||
            (takes_variables && (tag == DW_TAG_variable || tag == DW_TAG_formal_parameter))) {
            add_name(collector, &walk.die);
        }
    }
}

void st_collect_source_facts(struct st_die_reader *die_reader, uint64_t unit_offset,
                             struct st_slice path, struct st_source_facts *facts)
{
    st_die_reader_visit(die_reader, unit_offset, collect_unit,
                        &(struct fact_collector){die_reader, path, facts});
}
