#include "tools/trace/lib/program/names.h"

#include "base/sort.h"
#include "base/text.h"

/* Of two symbols that share an address, the one that sorts later names it. */
static int compare_claims(const void *left, const void *right)
{
    const struct st_listed_symbol *a = left;
    const struct st_listed_symbol *b = right;
    if ((a->size == 0) != (b->size == 0)) {
        return a->size == 0 ? -1 : 1;
    }
    if (a->start != b->start) {
        return a->start < b->start ? -1 : 1;
    }
    if (a->size != b->size) {
        return a->size > b->size ? -1 : 1;
    }
    if (a->rank != b->rank) {
        return a->rank - b->rank;
    }
    size_t a_lead = strspn(a->name, "_");
    size_t b_lead = strspn(b->name, "_");
    return a_lead != b_lead ? (a_lead > b_lead ? -1 : 1) : strcmp(b->name, a->name);
}

static uint64_t end_of(const struct st_listed_symbol *draft, const st_u64s *starts)
{
    if (draft->kind != ST_LISTED_CODE && draft->kind != ST_LISTED_DATA) {
        return draft->start;
    }
    if (draft->size) {
        return draft->start + st_min(draft->size, UINT64_MAX - draft->start);
    }
    size_t next = st_count_at_most(starts->items, starts->count, draft->start);
    return next < starts->count ? st_min(starts->items[next], draft->limit) : draft->limit;
}

static const char *shown_name(struct st_trace_names *names, const char *name,
                              struct st_buffer *room)
{
    const struct st_demangling *how = names->demangling;
    st_buffer_clear(room);
    if (!st_may_be_mangled(how, st_untyped_slice(name)) ||
        !st_demangle(how, st_untyped_slice(name), room)) {
        return name;
    }
    return room->failed ? NULL : st_untyped_new(names->arena, st_buffer_slice(room));
}

static bool add_entries(struct st_trace_names *names, st_listed_symbols *drafts, uint64_t bias)
{
    st_u64s starts = {0};
    struct st_buffer room = {0};
    struct st_trace_name_entry *entries =
        st_arena_new(names->arena, struct st_trace_name_entry, drafts->count + 1);
    bool ok = entries && drafts->count < UINT32_MAX;
    ST_VEC_EACH (draft, drafts) {
        ok = ok && (draft->kind == ST_LISTED_CONSTANT || st_vec_push(&starts, draft->start));
    }
    st_sort_unique(&starts);
    if (drafts->count > 0) {
        qsort(drafts->items, drafts->count, sizeof *drafts->items, compare_claims);
    }

    for (size_t i = 0; ok && i < drafts->count; i++) {
        const struct st_listed_symbol *draft = &drafts->items[i];
        entries[i].linkage_name = draft->name;
        entries[i].symbol = (struct st_trace_symbol){
            .start = draft->start + bias,
            .end = end_of(draft, &starts) + bias,
            .name = shown_name(names, draft->name, &room),
            .is_code = draft->kind == ST_LISTED_CODE,
            .is_sized = draft->size > 0,
            .is_label = draft->is_label,
        };
        ok = entries[i].symbol.name;
    }
    names->entries = entries;
    names->count = ok ? drafts->count : 0;
    st_vec_free(&starts);
    st_buffer_free(&room);
    return ok;
}

static bool find_owners(const struct st_trace_names *names, bool is_code,
                        struct st_trace_name_owners *owners)
{
    st_named_ranges layers = {0};
    bool ok = true;
    for (size_t i = 0; ok && i < names->count; i++) {
        const struct st_trace_symbol *own = &names->entries[i].symbol;
        struct st_named_range range = {own->start, own->end, own->name, 0, (uint32_t)i};
        ok = own->is_code != is_code || own->start >= own->end || st_vec_push(&layers, range);
    }

    owners->ranges.count = owners->ends.count = 0;
    ok = ok && st_ranges_overlay(&(struct st_range_index){0}, layers.items, layers.count,
                                 &owners->ranges);
    ST_VEC_EACH (range, &owners->ranges) {
        ok = ok && st_vec_push(&owners->ends, range->end);
    }
    st_vec_free(&layers);
    return ok;
}

static bool find_all_owners(struct st_trace_names *names, struct st_error *err)
{
    return (find_owners(names, true, &names->code) && find_owners(names, false, &names->data)) ||
           st_fail_memory(err);
}

bool st_trace_names_fill(struct st_trace_names *names, st_listed_symbols *drafts, uint64_t bias,
                         struct st_error *err)
{
    return (add_entries(names, drafts, bias) || st_fail_memory(err)) && find_all_owners(names, err);
}

bool st_trace_names_move(struct st_trace_names *names, uint64_t distance, struct st_error *err)
{
    for (size_t i = 0; i < names->count; i++) {
        names->entries[i].symbol.start += distance;
        names->entries[i].symbol.end += distance;
    }
    return find_all_owners(names, err);
}

const struct st_trace_symbol *st_trace_names_find(const struct st_trace_names *names,
                                                  const char *name)
{
    for (size_t i = 0; i < names->count; i++) {
        const struct st_trace_name_entry *entry = &names->entries[i];
        if (strcmp(entry->symbol.name, name) == 0 || strcmp(entry->linkage_name, name) == 0) {
            return &entry->symbol;
        }
    }
    return NULL;
}

static void free_owners(struct st_trace_name_owners *owners)
{
    st_vec_free(&owners->ranges);
    st_vec_free(&owners->ends);
}

void st_trace_names_free(struct st_trace_names *names)
{
    free_owners(&names->code);
    free_owners(&names->data);
}
