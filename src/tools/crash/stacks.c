#include "tools/crash/stacks.h"

#include "base/map.h"
#include "base/scan.h"

#define NAMING_STEP 256

struct st_crash_thread *st_crash_begin_thread(struct st_crash *crash,
                                              const struct st_thread *thread)
{
    struct st_crash_thread *added = st_crash_add_thread(crash);
    if (added) {
        added->tid = thread->tid;
        added->has_tid = true;
        added->name = thread->name[0] ? st_crash_text(crash, st_slice_of(thread->name)) : NULL;
    }
    return added;
}

/* Where frames may be missing in the middle of a stack: the first callee of each kind, or 0. */
struct gaps {
    uint64_t unruled;
    uint64_t callback;
};

static const char *describe_walk(struct st_crash *crash, const struct st_stop *stop,
                                 struct gaps gaps)
{
    struct st_buffer note = {0};
    if (gaps.unruled) {
        st_put(&note, "frame pointers were followed from ");
        st_put_address(&note, gaps.unruled);
        st_put(&note, ", so callers that keep none may be missing");
    }
    if (gaps.callback) {
        st_put(&note,
               note.bytes.count ? "; the C frames that called " : "the C frames that called ");
        st_put_address(&note, gaps.callback);
        st_put(&note, " are missing, as Go reuses their stack in a panic");
    }
    if (stop->reason != ST_STOP_OUTERMOST) {
        st_put(&note, note.bytes.count ? "; then " : "");
        st_put_stop(&note, stop);
    }

    const char *text = note.bytes.count ? st_crash_text(crash, st_buffer_slice(&note)) : NULL;
    crash->failed |= note.failed;
    st_buffer_free(&note);
    return text;
}

struct st_stop st_crash_unwind(struct st_crash *crash, const struct st_unwind_target *target,
                               const struct st_registers *registers)
{
    struct st_walk walk;
    uint64_t callee = 0;
    struct gaps gaps = {0};
    st_walk_start(&walk, target, registers);
    for (struct st_crash_frame *frame; st_walk_next(&walk) && (frame = st_crash_add_frame(crash));
         callee = frame->address) {
        frame->address = walk.frame.registers.pc;
        frame->is_signal_return = walk.frame.is_signal_return;
        frame->result.elf_address = st_frame_lookup_pc(&walk.frame); /* until it is looked up */
        if (walk.frame.found_by == ST_BY_FRAME_POINTER && !gaps.unruled) {
            gaps.unruled = callee;
        } else if (walk.frame.found_by == ST_BY_GOROUTINE && !gaps.callback) {
            gaps.callback = callee;
        }
    }
    st_vec_last(&crash->threads)->note = describe_walk(crash, &walk.stop, gaps);
    return walk.stop;
}

/* An image's message begins with a path. If that is the module's own, reports have said it. */
static void list_problem(struct st_crash *crash, const struct st_mapped_file *image)
{
    struct st_slice problem = st_untyped_slice(image->problem);
    struct st_slice rest = problem;
    if (st_scan_literal(&rest, image->mapping.path.text) && st_scan_literal(&rest, ": ")) {
        problem = rest;
    }

    struct st_crash_module *module = st_crash_add_module(crash);
    if (module) {
        *module = (struct st_crash_module){image->mapping.path.text, image->build_id_text,
                                           st_crash_text(crash, problem)};
    }
}

static void note_modules(struct st_crash *crash, struct st_address_space *space,
                         const uint64_t *sites)
{
    struct st_map listed = {0};
    for (size_t i = 0; i < crash->frames.count; i++) {
        struct st_location place;
        if (st_address_space_locate(space, sites[i], &place)) {
            crash->frames.items[i].module = place.query.module;
        }
        if (crash->frames.items[i].module || crash->frames.items[i].result.symbol) {
            continue;
        }
        const struct st_mapped_file *image = place.area.has_file ? place.area.image : NULL;
        if (image && image->problem && !st_map_get(&listed, (uintptr_t)image)) {
            crash->failed |= !st_map_put(&listed, (uintptr_t)image, 1);
            list_problem(crash, image);
        }
    }
    st_map_free(&listed);
}

static bool look_up(struct st_crash *crash, struct symtrail_source *source, const uint64_t *sites)
{
    size_t count = crash->frames.count;
    bool ok = st_source_prepare(source, sites, count, 0) != -ENOMEM;
    for (size_t first = 0; ok && first < count; first += NAMING_STEP) {
        struct symtrail_result results[NAMING_STEP];
        size_t step = st_min(count - first, NAMING_STEP);
        ok = st_source_answer(source, sites + first, step, 0, results) != -ENOMEM;
        for (size_t i = 0; i < step; i++) {
            crash->frames.items[first + i].result = results[i];
        }
    }
    return ok;
}

bool st_crash_name_frames(struct st_crash *crash, struct symtrail_source *source,
                          struct st_address_space *space, struct st_error *err)
{
    st_u64s sites = {0};
    bool ok = st_vec_resize(&sites, crash->frames.count);
    for (size_t i = 0; i < sites.count; i++) {
        sites.items[i] = crash->frames.items[i].result.elf_address;
    }
    ok = ok && look_up(crash, source, sites.items);
    if (ok) {
        note_modules(crash, space, sites.items);
    }
    st_vec_free(&sites);
    return (ok && !crash->failed) || st_fail_memory(err);
}
