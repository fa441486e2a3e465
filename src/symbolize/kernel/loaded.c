#include "symbolize/kernel/loaded.h"

#include "base/sort.h"
#include "base/text.h"
#include "formats/elf/notes.h"
#include "procfs/bpf_programs.h"
#include "procfs/sysfs.h"

struct loaded_builder {
    struct st_kernel_store *store;
    st_named_ranges *symbols;
    st_u64s starts;         /* of the symbols */
    st_named_ranges pieces; /* of BPF programs, to lay over them */
    ST_VEC(struct st_kernel_note) notes;
    uint32_t program_id;
};

struct st_kernel_part *st_kernel_part_new(struct st_kernel_store *store, const struct st_text *name,
                                          const struct st_build_id *id)
{
    char text[ST_BUILD_ID_TEXT_SIZE];
    struct st_kernel_part *part = st_arena_new(&store->arena, struct st_kernel_part, 1);
    const struct st_text *id_text =
        st_text_new(&store->arena, st_slice_of(st_build_id_format(id, text)));
    if (!name || !part || !id_text || !st_vec_push(&store->parts, part)) {
        return NULL;
    }
    *part = (struct st_kernel_part){
        .name = name, .id = *id, .build_id_text = id->size ? id_text : NULL};
    return part;
}

/* A module that is loaded again, elsewhere or as another build, is another part. */
static struct st_kernel_part *part_for(struct st_kernel_store *store, const struct st_text *name,
                                       const st_u64s *places)
{
    struct st_build_id id = {0};
    if (store->is_running) {
        st_sysfs_build_id(st_kernel_part_name(name), &id);
    }
    struct st_slice symbols = {(const char *)places->items, places->count * sizeof *places->items};
    struct st_key key =
        ST_KEY(st_text_slice(name), (struct st_slice){(const char *)id.bytes, id.size}, symbols);
    struct st_kernel_part *part = st_dict_get_pointer(&store->parts_by_key, key);
    if (!part) {
        part = st_kernel_part_new(store, name, &id);
    }
    return part && st_dict_put(&store->parts_by_key, key, (uintptr_t)part) ? part : NULL;
}

/* Makes two notes for each owner, which is how the symbols already number them. */
static bool note_owners(struct loaded_builder *builder, const struct st_kallsyms *symbols)
{
    ST_AUTO_FREE st_u64s *places = calloc(symbols->owners.count + 1, sizeof *places);
    bool ok = places != NULL;
    for (size_t i = 0; ok && i < symbols->loaded.count; i++) {
        const struct st_named_range *symbol = &symbols->loaded.items[i];
        st_u64s *own = &places[st_kallsyms_owner(symbol)];
        ok = st_vec_push(own, symbol->start) && st_vec_push(own, (uintptr_t)symbol->name) &&
             st_vec_push(&builder->starts, symbol->start);
    }
    for (size_t i = 0; ok && i < symbols->owners.count; i++) {
        const struct st_text *owner = symbols->owners.items[i];
        bool is_module = strcmp(owner->chars, "[bpf]") != 0 &&
                         !st_slice_starts(st_text_slice(owner), "[__builtin__");
        struct st_kernel_note note = {owner, is_module ? part_for(builder->store, owner, &places[i])
                                                       : NULL};
        ok = (note.part || !is_module) && st_vec_push(&builder->notes, note);
        note.is_data = true;
        ok = ok && st_vec_push(&builder->notes, note);
    }
    for (size_t i = 0; places && i < symbols->owners.count; i++) {
        st_vec_free(&places[i]);
    }
    /* NOLINTNEXTLINE(*.Malloc): the analyzer ignores ST_AUTO_FREE */
    return ok;
}

/* kallsyms has the name of a BPF function, and the bpf system call its size and lines. */
static bool add_piece(const struct st_bpf_piece *piece, void *context)
{
    struct loaded_builder *builder = context;
    size_t count = st_count_at_most(builder->starts.items, builder->starts.count, piece->function);
    if (count == 0 || builder->starts.items[count - 1] != piece->function) {
        return true;
    }
    struct st_named_range *symbol = &builder->symbols->items[count - 1];
    struct st_kernel_note note = {
        .owner = builder->notes.items[symbol->note].owner,
        .line = piece->line,
        .column = piece->column,
        .program_id = builder->program_id,
    };
    if (piece->file.text) {
        note.file = st_text_intern(&builder->store->texts, &builder->store->arena, piece->file);
    } else {
        symbol->end = st_min(symbol->end, piece->end); /* that end was a guess */
    }
    struct st_named_range range = {piece->start, piece->end, symbol->name,
                                   (uint32_t)(piece->start - piece->function),
                                   (uint32_t)builder->notes.count};
    return (note.file || !piece->file.text) && st_vec_push(&builder->notes, note) &&
           st_vec_push(&builder->pieces, range);
}

static struct st_kernel_loaded *pack(const struct loaded_builder *builder,
                                     const st_named_ranges *ranges)
{
    size_t count = ranges->count;
    size_t notes_size = builder->notes.count * sizeof *builder->notes.items;
    struct st_kernel_loaded *loaded =
        malloc(sizeof *loaded + count * (sizeof *loaded->ranges + sizeof(uint64_t)) + notes_size);
    if (!loaded) {
        return NULL;
    }
    uint64_t *ends = (uint64_t *)&loaded->ranges[count];
    loaded->notes = (const struct st_kernel_note *)&ends[count];
    if (count > 0) {
        memcpy(loaded->ranges, ranges->items, count * sizeof *loaded->ranges);
    }
    if (builder->notes.items) {
        memcpy(&ends[count], builder->notes.items, notes_size);
    }
    loaded->index = st_range_index_make(loaded->ranges, count, ends);
    return loaded;
}

struct st_kernel_loaded *st_kernel_loaded_make(struct st_kernel_store *store,
                                               struct st_kallsyms *symbols)
{
    struct loaded_builder builder = {.store = store, .symbols = &symbols->loaded};
    bool ok = note_owners(&builder, symbols);
    while (ok && store->is_running &&
           (builder.program_id = st_bpf_next_program(builder.program_id))) {
        ok = st_bpf_each_piece(builder.program_id, add_piece, &builder);
    }

    ST_AUTO_FREE st_named_ranges all = {0};
    struct st_range_index under = {symbols->loaded.items, NULL, symbols->loaded.count};
    ok = ok && st_ranges_overlay(&under, builder.pieces.items, builder.pieces.count, &all);
    struct st_kernel_loaded *loaded = ok ? pack(&builder, &all) : NULL;
    st_vec_free(&builder.starts);
    st_vec_free(&builder.pieces);
    st_vec_free(&builder.notes);
    return loaded;
}

void st_kernel_part_close(struct st_kernel_part *part)
{
    st_cache_release(part->cached, false);
    st_vec_free(&part->regions);
    part->cached = NULL;
    part->is_settled = false;
}

void st_kernel_store_free(struct st_kernel_store *store)
{
    ST_VEC_EACH (part, &store->parts) {
        st_kernel_part_close(*part);
    }
    st_vec_free(&store->parts);
    st_dict_free(&store->parts_by_key);
    st_map_free(&store->texts);
    st_arena_free(&store->arena);
}
