/*
 * Frames that tail calls have taken off the stack.
 *
 * A call that went to one function has led to another. All paths of tail calls between the two are
 * searched, and the jumps that they all begin or end with have been made. A jump whose target is
 * not described may lead anywhere, so it counts as a path whose end is unknown.
 */
#include "frames/call_sites.h"

#define LONGEST_PATH 16
#define MOST_STEPS 512

struct tail_path {
    size_t count;
    const struct st_call_site *sites[LONGEST_PATH];
};

struct tail_search {
    struct st_frame_reader *reader;
    const struct st_code_scope *callee;
    unsigned steps;
    struct tail_path path;
    bool is_unsure; /* the path has a function that may be another than the one that was called */

    /* Of all paths so far: one of them, and how much of its two ends they share. */
    bool has_paths;
    struct tail_path first;
    size_t head;
    size_t tail;
    bool is_proven;
};

/* What is kept for a pair of functions: the sites, outermost first. */
static struct tail_path shared_sites(const struct tail_search *self)
{
    const struct tail_path *first = &self->first;
    struct tail_path shared = {0};
    for (size_t i = 0; self->is_proven && self->steps <= MOST_STEPS && i < first->count; i++) {
        if (i < self->head || first->count - i <= self->tail) {
            shared.sites[shared.count++] = first->sites[i];
        }
    }
    return shared;
}

static void add_path(struct tail_search *self, bool has_known_end)
{
    const struct tail_path *path = &self->path;
    const struct tail_path *first = &self->first;
    if (!self->has_paths) {
        self->has_paths = true;
        self->first = *path;
        self->head = self->tail = path->count;
    }
    self->is_proven |= has_known_end || !self->is_unsure;

    size_t head = 0;
    while (head < st_min(self->head, path->count) && path->sites[head] == first->sites[head]) {
        head++;
    }
    size_t tail = 0;
    while (has_known_end && tail < st_min(self->tail, path->count) &&
           path->sites[path->count - 1 - tail] == first->sites[first->count - 1 - tail]) {
        tail++;
    }
    self->head = head;
    self->tail = tail;
}

static bool is_on_path(const struct tail_path *path, const struct st_call_site *site)
{
    for (size_t i = 0; i < path->count; i++) {
        if (path->sites[i] == site) {
            return true;
        }
    }
    return false;
}

static void search_from(struct tail_search *self, struct st_dwarf_function *function)
{
    if (function) {
        st_read_call_sites(self->reader, function);
    }
    if (!function || !function->lists_tail_calls || self->path.count == LONGEST_PATH) {
        add_path(self, false);
        return;
    }

    for (size_t i = 0; i < function->site_count; i++) {
        struct st_call_site *site = &function->sites[i];
        if (!site->is_tail_call || is_on_path(&self->path, site) || ++self->steps > MOST_STEPS) {
            continue;
        }

        self->path.sites[self->path.count++] = site;
        if (st_calls_directly(site, self->callee)) {
            add_path(self, true);
        } else {
            bool was_unsure = self->is_unsure;
            struct st_dwarf_function *target = st_direct_target(self->reader, site);
            self->is_unsure |= target && !site->is_target_sure;
            search_from(self, target);
            self->is_unsure = was_unsure;
        }
        self->path.count--;
    }
}

static const struct tail_path *find_path(struct st_frame_reader *reader,
                                         struct st_dwarf_function *called, bool is_sure,
                                         const struct st_code_scope *callee)
{
    uint64_t pair[] = {called->entry, is_sure, callee->lookup_pc};
    const struct tail_path *kept = st_dict_get_pointer(&reader->chains, ST_KEY(st_key_of(pair)));
    if (kept) {
        return kept;
    }

    struct tail_search search = {.reader = reader, .callee = callee, .is_unsure = !is_sure};
    search_from(&search, called);
    struct tail_path shared = shared_sites(&search);
    kept = st_frame_reader_keep(reader, &shared, sizeof shared);
    st_must(st_dict_put(&reader->chains, ST_KEY(st_key_of(pair)), (uintptr_t)kept));
    return kept;
}

/* The tail calls that have led from the call in frame `index` to the frame before it, or NULL. */
static const struct tail_path *path_below(struct st_frame_reader *reader,
                                          const struct st_call_stack *stack, size_t index)
{
    const struct st_unwound_frame *frame = &stack->frames.items[index];
    struct st_call_site *site = st_call_site_of(reader, stack, index);
    if (!site || frame->found_by == ST_BY_FRAME_POINTER || frame[-1].is_signal_return) {
        return NULL;
    }
    const struct st_code_scope *callee = st_code_scope_at(reader, frame[-1].lookup_pc);
    if (st_calls_directly(site, callee)) {
        return NULL;
    }

    uint64_t pointer = st_indirect_target(reader, stack, index, site);
    struct st_dwarf_function *called =
        pointer ? st_code_scope_at(reader, pointer)->function : st_direct_target(reader, site);
    if (!called || called == callee->function || (pointer && pointer != called->entry)) {
        return NULL;
    }
    return find_path(reader, called, pointer || site->is_target_sure, callee);
}

void st_call_stack_add_tail_calls(struct st_frame_reader *reader, struct st_call_stack *stack)
{
    /* A target is looked for by name in the modules that have been seen. */
    ST_VEC_EACH (frame, &stack->frames) {
        st_code_scope_at(reader, frame->lookup_pc);
    }

    __typeof__(stack->frames) all = {0};
    for (size_t i = 0; i < stack->frames.count; i++) {
        const struct tail_path *path = i > 0 ? path_below(reader, stack, i) : NULL;
        for (size_t k = path ? path->count : 0; k-- > 0;) {
            struct st_unwound_frame added = stack->frames.items[i];
            added.pc = path->sites[k]->pc;
            added.lookup_pc = path->sites[k]->lookup_pc;
            added.is_tail_call = true;
            st_vec_add(&all, added);
        }
        st_vec_add(&all, stack->frames.items[i]);
    }
    st_vec_free(&stack->frames);
    stack->frames = all;
}
