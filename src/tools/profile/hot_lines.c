#include "tools/profile/hot_lines.h"

#include <unistd.h>

#include "base/sort.h"
#include "io/escape.h"
#include "profile_data/labels.h"
#include "symbolize/address_space.h"
#include "symbolize/batch.h"
#include "tools/profile/input/readers.h"

/* Each may take the reading of a unit's debug data. */
#define MOST_LINES 200

struct hot_line {
    uint64_t count;
    uint32_t location; /* the first that has it */
    uint32_t level;
};

/* A label tells whether its frame is a library's, in its first byte. */
static void spell(struct st_buffer *out, const struct st_shown_frame *frame)
{
    st_put_format(out, "%d%u\t%s\t", frame->is_library, frame->line,
                  frame->file ? frame->file : "");
    st_put_printable(out, frame->module);
    st_put_char(out, '\t');
    st_put_printable(out, frame->name);
}

/* The page may hide inlined and library frames, and then shows the lines of their callers. */
static void add_stack(struct hot_line *lines, const struct st_labels *labels,
                      const struct st_profile *profile, const struct st_profile_stack *stack)
{
    bool has_own = false;
    ST_EACH_CALL (call, profile, stack->call) {
        const uint32_t *start = &labels->starts.items[call->location];
        for (uint32_t at = start[0]; at < start[1]; at++) {
            uint32_t label = labels->frames.items[at];
            bool is_own = st_label_text(labels, label).text[0] == '0';
            struct hot_line *line = &lines[label];
            if (!is_own && call != &profile->calls.items[stack->call]) {
                continue;
            }
            if (line->count == 0) {
                *line = (struct hot_line){0, call->location, at - start[0]};
            }
            line->count += stack->count;
            has_own |= is_own;
        }
        if (has_own) {
            return;
        }
    }
}

static int compare_lines(const void *left, const void *right)
{
    const struct hot_line *a = left;
    const struct hot_line *b = right;
    uint64_t first = a->count != b->count ? b->count : st_sort_item(a->location, a->level);
    uint64_t second = a->count != b->count ? a->count : st_sort_item(b->location, b->level);
    return (first > second) - (first < second);
}

static const struct symtrail_frame *frame_at(const struct symtrail_result *result, uint32_t level)
{
    const struct symtrail_frame *frame = &result->frame;
    for (; frame && level > 0; level--) {
        frame = frame->caller;
    }
    return frame;
}

/* A stored profile may say anything, so the program must have that line at that address. */
static const struct symtrail_frame *confirm(struct symtrail *symbolizer, struct st_query *query,
                                            const struct symtrail_frame *stored, uint32_t level,
                                            struct symtrail_result *result)
{
    struct st_lookup_batch batch = st_batch_of_queries(symbolizer, query, 1);
    st_must(st_batch_look_up(&batch, result) != -ENOMEM);
    const struct symtrail_frame *frame = frame_at(result, level);
    bool is_same = frame && frame->file && frame->line == stored->line &&
                   strcmp(frame->file, stored->file) == 0;
    return is_same ? frame : NULL;
}

/* Returns whether there was a source to check. No program is opened where there is none. */
static bool add_line(struct st_profile *profile, struct st_address_space *space,
                     struct st_source_lines *sources, const struct hot_line *line)
{
    const struct st_profile_location *location = &profile->locations.items[line->location];
    const struct symtrail_frame *frame = frame_at(location->result, line->level);
    struct st_query query;
    if (!frame->file || !frame->line ||
        (sources->options->folders.count == 0 && access(frame->file, R_OK) != 0) ||
        !st_query_by_build_id(space, profile, location, &query) || query.reason) {
        return false;
    }

    struct symtrail_result result;
    frame = confirm(space->source.symbolizer, &query, frame, line->level, &result);
    ST_CLEANUP(st_buffer_free) struct st_buffer text = {0};
    if (frame && st_put_source_line(&text, sources, query.module, query.elf_addr, frame)) {
        const char *kept = st_arena_string(&profile->part_arena, st_buffer_slice(&text));
        st_vec_add(&profile->lines, (struct st_profile_line){line->location, line->level, kept});
    }
    return true;
}

void st_add_hot_lines(struct st_profile *profile, struct symtrail *symbolizer,
                      const struct st_source_options *options)
{
    ST_CLEANUP(st_labels_free) struct st_labels labels;
    ST_AUTO_FREE ST_VEC(struct hot_line) lines = {0};
    st_profile_tally(profile);
    st_labels_build(&labels, profile, spell);
    st_must(st_vec_extend(&lines, st_label_count(&labels)));
    for (size_t i = 0; lines.items && i < profile->stacks.count; i++) {
        add_stack(lines.items, &labels, profile, &profile->stacks.items[i]);
    }
    st_vec_sort(&lines, compare_lines);

    struct st_error ignored;
    struct st_address_space *space =
        st_must(st_address_space_new(symbolizer, &(struct st_file_opener){0}, &ignored));
    struct st_source_lines sources;
    st_source_lines_init(&sources, options);
    size_t checked = 0;
    for (size_t i = 0; i < lines.count && lines.items[i].count && checked < MOST_LINES; i++) {
        checked += add_line(profile, space, &sources, &lines.items[i]);
    }
    st_source_lines_free(&sources);
    symtrail_close(&space->source);
}
