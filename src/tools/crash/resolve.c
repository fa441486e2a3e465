#include "tools/crash/resolve.h"

#include "base/path.h"
#include "formats/elf/code.h"
#include "symbolize/query_source.h"
#include "tools/crash/choice.h"
#include "tools/crash/file_names.h"
#include "tools/crash/formats/pattern.h"
#include "tools/crash/raw_frames.h"
#include "tools/crash/signal_frames.h"
#include "tools/crash/validate.h"

static void classify(struct st_crash_file *image)
{
    image->is_libc = st_is_libc_path(image->path);
    if (image->path[0] == '[' || image->path[0] == '<' || st_is_vdso_path(image->path)) {
        image->reason = SYMTRAIL_ANONYMOUS;
    }
}

/* The map has a file's real path, where a frame may have a relative one or a link. */
static void attach_to_range(struct st_parsed_crash *evidence, struct st_raw_frame *clue,
                            uint64_t address)
{
    uint32_t number = st_range_at(evidence, address);
    if (number) {
        const struct st_crash_file *named = st_image_of(evidence, clue);
        clue->range = number;
        clue->image = evidence->ranges.items[number - 1].image;
        struct st_crash_file *mapped = st_image_of(evidence, clue);
        if (named && mapped && named != mapped) {
            mapped->alias = named->path;
        }
    }
}

/* glibc gives no path in a static program, and none for an address that is in no file. */
static bool is_in_no_file(const struct st_parsed_crash *evidence, const struct st_raw_frame *clue,
                          const struct st_module *program)
{
    if (clue->kind != ST_RAW_ELF || !clue->image || st_image_of(evidence, clue)->path[0]) {
        return false;
    }

    uint32_t offset;
    if (program && program->elf && program->elf->type == ET_EXEC &&
        st_layout_find(&program->code.layout, clue->offset, &offset)) {
        return false;
    }
    ST_VEC_EACH (image, &evidence->images) {
        if (image->path[0] && !st_is_vdso_path(image->path)) {
            return true;
        }
    }
    return false;
}

static void attach_clue(struct st_parsed_crash *evidence, size_t index,
                        const struct st_module *program)
{
    struct st_raw_frame *clue = &evidence->clues.items[index];
    if (clue->kind == ST_RAW_RUNTIME || clue->kind == ST_RAW_FILE) {
        attach_to_range(evidence, clue, evidence->crash.frames.items[index].address);
    } else if (is_in_no_file(evidence, clue, program)) {
        clue->image = ST_NO_CRASH_FILE;
    }

    struct st_crash_file *image = clue->kind == ST_RAW_NONE ? NULL : st_image_of(evidence, clue);
    if (image) {
        if (!image->last_clue) {
            classify(image);
        }
        image->is_from_backtrace |=
            clue->is_return && (clue->kind == ST_RAW_ELF || clue->kind == ST_RAW_SYMBOL);
        clue->previous = image->last_clue;
        image->last_clue = (uint32_t)index + 1;
    }
}

static void link_neighbours(struct st_parsed_crash *evidence)
{
    ST_VEC_EACH (thread, &evidence->crash.threads) {
        size_t end = thread->first_frame + thread->frame_count;
        for (size_t i = st_max(thread->first_frame + 1, evidence->resolved); i < end; i++) {
            evidence->clues.items[i].has_callee = evidence->clues.items[i - 1].has_caller = true;
        }
    }
}

struct judging {
    struct st_parsed_crash *evidence;
    const struct st_crash_file *image;
};

/* Another loaded file of the same name, which the module could be just as well. */
static const struct st_crash_file *find_rival(const struct judging *judging,
                                              struct st_module *module)
{
    struct st_slice path = st_untyped_slice(judging->image->path);
    struct st_slice found = st_untyped_slice(module->path);
    unsigned closeness = st_path_shared_tail(path, found);
    if (st_slice_equal(path, found)) {
        return NULL;
    }

    struct st_library_candidate candidate = {module};
    ST_VEC_EACH (other, &judging->evidence->images) {
        struct st_error ignored;
        if (other != judging->image && (other->last_clue || other->last_range) &&
            st_slice_equal(st_base_name(st_untyped_slice(other->path)), st_base_name(path)) &&
            st_path_shared_tail(st_untyped_slice(other->path), found) >= closeness &&
            st_validate(judging->evidence, other, &candidate, 0, &ignored) != ST_FIT_REFUTED) {
            return other;
        }
    }
    return NULL;
}

static enum st_fit judge(void *context, const struct st_library_candidate *candidate,
                         struct st_error *why)
{
    const struct judging *judging = context;
    enum st_fit fit = st_validate(judging->evidence, judging->image, candidate, 0, why);
    const struct st_crash_file *rival =
        fit == ST_FIT_REFUTED ? NULL : find_rival(judging, candidate->module);
    if (rival) {
        st_fail(why, "%s could as well be %s; put each in a folder named like its own",
                candidate->module->path, rival->path);
    }
    return rival ? ST_FIT_REFUTED : fit;
}

/* A later account of the same image takes the place of the earlier one. */
static void list_problem(struct st_crash *crash, struct st_crash_file *image, const char *problem)
{
    if (!image->problem && st_crash_add_module(crash)) {
        image->problem = (uint32_t)crash->modules.count;
    }
    if (image->problem) {
        struct st_slice text = st_slice_of(st_without_name(problem, image->path));
        crash->modules.items[image->problem - 1] =
            (struct st_crash_module){image->path, image->build_id, st_crash_text(crash, text)};
    }
}

static void choose_module(struct st_parsed_crash *evidence, struct st_crash_file *image,
                          struct st_libraries *libraries)
{
    struct st_error why;
    struct judging judging = {evidence, image};
    struct st_file_validator image_judge = {judge, &judging, evidence->ran_by};
    struct st_module *module =
        st_choose_module(libraries, image, &image_judge, &image->reason, &why);
    if (!module) {
        list_problem(&evidence->crash, image, why.message);
    }

    image->module = module;
    image->may_hold_trampoline =
        image->is_libc ||
        (module && module->elf && !st_elf_section_of_type(module->elf, SHT_DYNAMIC));
}

/* Frames that come later may refute the file, or be the proof that it lacked. */
static bool needs_new_choice(struct st_parsed_crash *evidence, const struct st_crash_file *image)
{
    struct st_error ignored;
    if (image->build_id || !image->module) {
        return !image->build_id && image->reason == SYMTRAIL_MODULE_NOT_FOUND &&
               image->judged < ST_SIGNAL_LOOKAHEAD;
    }
    struct st_library_candidate candidate = {image->module};
    return st_validate(evidence, image, &candidate, evidence->resolved, &ignored) == ST_FIT_REFUTED;
}

/*
 * Gives each image of the new frames its module. libc goes first, since its code tells which frames
 * of the others are no return addresses. Returns whether an earlier choice has changed.
 */
static bool choose_modules(struct st_parsed_crash *evidence, struct st_libraries *libraries)
{
    bool has_changed = false;
    size_t count = evidence->clues.count;
    for (int takes_all = 0; takes_all <= 1; takes_all++) {
        for (size_t i = evidence->resolved; i < count; i++) {
            const struct st_raw_frame *clue = &evidence->clues.items[i];
            struct st_crash_file *image = st_image_of(evidence, clue);
            if (!image || clue->kind == ST_RAW_NONE || image->judged == count ||
                image->reason == SYMTRAIL_ANONYMOUS || !(takes_all || image->is_libc)) {
                continue;
            }

            const struct st_module *before = image->module;
            if (!image->judged || needs_new_choice(evidence, image)) {
                choose_module(evidence, image, libraries);
            }
            has_changed |= image->judged && image->module != before;
            image->judged = count;
        }
    }
    return has_changed;
}

static struct st_query query_without_file(const struct st_parsed_crash *evidence, size_t index,
                                          enum symtrail_reason reason)
{
    const struct st_raw_frame *clue = &evidence->clues.items[index];
    struct st_query query = {.path = st_image_of(evidence, clue)->path, .reason = reason};
    if (clue->kind == ST_RAW_RUNTIME) {
        query.elf_addr =
            evidence->crash.frames.items[index].address - st_range_run_start(evidence, clue->range);
    } else if (clue->kind != ST_RAW_SYMBOL && clue->kind != ST_RAW_KERNEL_SYMBOL) {
        query.elf_addr = clue->offset;
    }
    return query;
}

/* The file is the image's, but it has no place for this one frame. */
static enum symtrail_reason explain_unplaced(struct st_parsed_crash *evidence,
                                             const struct st_raw_frame *clue)
{
    struct st_crash_file *image = st_image_of(evidence, clue);
    struct st_error why;
    if (clue->outcome == ST_RAW_UNBASED) {
        st_fail(&why, "%s has symbols alone, and does not say where the program is loaded",
                image->module->path);
        list_problem(&evidence->crash, image, why.message);
        return SYMTRAIL_MODULE_NOT_FOUND;
    }
    if (clue->outcome == ST_RAW_MISFIT) {
        st_fail(&why, "%s has no place that fits %s", image->module->path,
                clue->symbol ? clue->symbol : "a frame");
        list_problem(&evidence->crash, image, why.message);
        return SYMTRAIL_MODULE_MISMATCHED;
    }
    return clue->outcome == ST_RAW_UNNAMED && clue->is_symbol_loose ? SYMTRAIL_MODULE_NOT_FOUND
                                                                    : SYMTRAIL_NO_SYMBOL;
}

/* Android knows a signal's frames when it sees them. The sanitizers move those back as well. */
static uint64_t address_to_look_up(const struct st_parsed_crash *evidence, size_t index)
{
    const struct st_raw_frame *clue = &evidence->clues.items[index];
    if (clue->is_interrupted || evidence->crash.frames.items[index].is_signal_return) {
        return st_is_from_android(evidence) ? clue->elf_addr : st_raw_frame_unmoved(clue);
    }
    return clue->is_return && !clue->is_stray
               ? st_elf_addr_in_call(clue->followed_in->elf, clue->elf_addr)
               : clue->elf_addr;
}

static struct st_query make_query(struct st_parsed_crash *evidence, size_t index)
{
    const struct st_raw_frame *clue = &evidence->clues.items[index];
    struct st_crash_file *image = st_image_of(evidence, clue);
    if (!image || clue->kind == ST_RAW_NONE) {
        return (struct st_query){.reason = SYMTRAIL_UNMAPPED};
    }

    bool is_placed =
        image->module && st_locate_raw_frame(evidence, index, image->module) == ST_RAW_PLACED;
    if (clue->kind == ST_RAW_KERNEL_SYMBOL) {
        evidence->crash.frames.items[index].address = is_placed ? clue->elf_addr : 0;
    }
    if (!is_placed || (clue->is_junk && !clue->is_interrupted)) {
        return query_without_file(evidence, index,
                                  image->module ? explain_unplaced(evidence, clue) : image->reason);
    }
    return (struct st_query){.module = image->module,
                             .elf_addr = address_to_look_up(evidence, index)};
}

/* Where our files say nothing, what the text itself says still holds. */
static void add_from_text(struct st_parsed_crash *evidence, const struct st_raw_frame *clue,
                          const struct st_settings *settings, struct symtrail_result *result)
{
    if (!result->build_id && clue->image) {
        result->build_id = st_image_of(evidence, clue)->build_id;
    }
    if (result->frame.function || !clue->symbol) {
        return;
    }

    struct st_buffer name = {0};
    bool is_mangled = st_demangle(&settings->demangling, st_untyped_slice(clue->symbol), &name);
    result->frame.function = is_mangled && !name.failed
                                 ? st_crash_text(&evidence->crash, st_buffer_slice(&name))
                                 : clue->symbol;
    st_buffer_free(&name);
    if (clue->has_symbol_offset) {
        result->symbol = result->frame.function;
        result->offset = clue->symbol_offset;
    }
}

struct lookups {
    ST_VEC(struct st_query) queries;
    st_u64s indexes;
    ST_VEC(struct symtrail_result) results;
};

static bool look_up(struct st_parsed_crash *evidence, struct st_libraries *libraries, size_t first,
                    struct lookups *lookups)
{
    size_t count = evidence->crash.frames.count - first;
    if (!st_vec_resize(&lookups->queries, count) || !st_vec_resize(&lookups->indexes, count) ||
        !st_vec_resize(&lookups->results, count)) {
        return false;
    }
    for (size_t i = 0; i < count; i++) {
        lookups->queries.items[i] = make_query(evidence, first + i);
        lookups->indexes.items[i] = i;
        evidence->crash.frames.items[first + i].module = lookups->queries.items[i].module;
    }

    struct st_query_source source =
        st_query_source_over(libraries->symbolizer, lookups->queries.items);
    if (st_source_answer(&source.base, lookups->indexes.items, count, 0, lookups->results.items)) {
        return false;
    }
    for (size_t i = 0; i < count; i++) {
        const struct st_raw_frame *clue = &evidence->clues.items[first + i];
        struct symtrail_result *result = &evidence->crash.frames.items[first + i].result;
        if (clue->kind != ST_RAW_NONE) {
            *result = lookups->results.items[i];
            add_from_text(evidence, clue, &libraries->symbolizer->settings, result);
        }
    }
    return true;
}

bool st_resolve(struct st_parsed_crash *evidence, struct st_libraries *libraries)
{
    struct st_crash *crash = &evidence->crash;
    if (crash->failed || evidence->resolved == crash->frames.count) {
        return !crash->failed;
    }

    st_order_ranges(evidence);
    for (size_t i = evidence->resolved; i < crash->frames.count; i++) {
        attach_clue(evidence, i, libraries->program);
    }
    link_neighbours(evidence);

    /* What the new frames show may change the results of earlier ones. */
    size_t first = evidence->resolved - st_min(evidence->resolved, ST_SIGNAL_LOOKAHEAD);
    first = choose_modules(evidence, libraries) ? 0 : first;
    st_mark_signal_frames(evidence, first);

    struct lookups lookups = {0};
    bool ok = look_up(evidence, libraries, first, &lookups);
    crash->failed |= !ok;
    evidence->resolved = crash->frames.count;
    st_vec_free(&lookups.queries);
    st_vec_free(&lookups.indexes);
    st_vec_free(&lookups.results);
    return !crash->failed;
}
