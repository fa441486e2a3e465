#include "crash/resolve.h"

#include "base/path.h"
#include "crash/clues.h"
#include "crash/machine.h"
#include "crash/pattern.h"
#include "symbolize/source.h"

#define CALLS_SAMPLED 16

/* A source whose addresses are indexes into a list of ready queries. */
struct query_source {
    struct symtrail_source base;
    const struct st_query *queries;
};

static void translate(struct symtrail_source *source, const uint64_t *indexes, size_t count,
                      uint32_t flags, struct st_query *queries)
{
    (void)flags;
    for (size_t i = 0; i < count; i++) {
        queries[i] = ((const struct query_source *)source)->queries[indexes[i]];
    }
}

static struct st_crash_image *image_of(const struct st_evidence *evidence,
                                       const struct st_clue *clue)
{
    return clue->image ? &evidence->images.items[clue->image - 1] : NULL;
}

/* The map has a file's real path, where a frame may have a relative one or a link. */
static void attach_clue(struct st_evidence *evidence, size_t index)
{
    struct st_clue *clue = &evidence->clues.items[index];
    uint64_t address = evidence->crash.frames.items[index].address;
    bool may_be_mapped = clue->kind == ST_CLUE_RUNTIME || clue->kind == ST_CLUE_IMAGE;
    uint32_t number = may_be_mapped ? st_range_at(evidence, address) : 0;
    if (number) {
        const struct st_crash_image *named = image_of(evidence, clue);
        clue->range = number;
        clue->image = evidence->ranges.items[number - 1].image;
        struct st_crash_image *mapped = image_of(evidence, clue);
        if (named && mapped && named != mapped) {
            mapped->alias = named->path;
        }
    }

    struct st_crash_image *image = image_of(evidence, clue);
    if (image) {
        clue->previous = image->last_clue;
        image->last_clue = (uint32_t)index + 1;
    }
}

struct judging {
    const struct st_evidence *evidence;
    const struct st_crash_image *image;
};

/* Another loaded file of the same name, which the module could be just as well. */
static const struct st_crash_image *find_rival(const struct judging *judging,
                                               struct st_module *module)
{
    struct st_slice path = st_text_slice(judging->image->path);
    struct st_slice found = st_text_slice(module->path);
    unsigned closeness = st_path_shared_tail(path, found);
    if (st_slice_equal(path, found)) {
        return NULL;
    }

    ST_VEC_EACH (other, &judging->evidence->images) {
        struct st_error ignored;
        if (other != judging->image && (other->last_clue || other->last_range) &&
            st_slice_equal(st_base_name(st_text_slice(other->path)), st_base_name(path)) &&
            st_path_shared_tail(st_text_slice(other->path), found) >= closeness &&
            st_judge_module(judging->evidence, other, module, &ignored) != ST_FIT_REFUTED) {
            return other;
        }
    }
    return NULL;
}

static enum st_fit judge(void *context, struct st_module *module, struct st_error *why)
{
    const struct judging *judging = context;
    enum st_fit fit = st_judge_module(judging->evidence, judging->image, module, why);
    const struct st_crash_image *rival = fit == ST_FIT_REFUTED ? NULL : find_rival(judging, module);
    if (rival) {
        st_fail(why, "%s could as well be %s; put each in a folder named like its own",
                module->path, rival->path);
    }
    return rival ? ST_FIT_REFUTED : fit;
}

static void list_problem(struct st_crash *crash, struct st_crash_image *image, const char *path,
                         const char *problem)
{
    struct st_crash_module *listed = image->has_problem ? NULL : st_crash_add_module(crash);
    if (listed) {
        struct st_slice text = st_slice_of(st_without_name(problem, path));
        *listed = (struct st_crash_module){path, image->build_id, st_crash_text(crash, text)};
        image->has_problem = true;
    }
}

/* A rebuild seldom changes a file's size in pages, but it moves the calls. */
static void check_calls(struct st_evidence *evidence, struct st_crash_image *image)
{
    unsigned sampled = 0;
    unsigned astray = 0;
    for (uint32_t number = image->last_clue; number && sampled < CALLS_SAMPLED;) {
        const struct st_clue *clue = &evidence->clues.items[number - 1];
        uint64_t elf_addr;
        if (clue->is_return && clue->kind != ST_CLUE_KERNEL_SYMBOL &&
            st_follow_clue(evidence, number - 1, image->module, &elf_addr)) {
            sampled++;
            astray += !st_may_follow_call(image->module, elf_addr) &&
                      !st_is_signal_return(image->module, elf_addr);
        }
        number = clue->previous;
    }

    /* One may be the place that a signal interrupted. */
    if (astray > 1 && 2 * astray >= sampled) {
        list_problem(&evidence->crash, image, image->module->path,
                     "its return addresses do not follow calls");
        if (!evidence->crash.failed) {
            st_vec_last(&evidence->crash.modules)->is_doubtful = true;
        }
    }
}

static bool is_vdso(const struct st_crash_image *image)
{
    return strcmp(image->path, "[vdso]") == 0 || strncmp(image->path, "linux-vdso", 10) == 0;
}

static void settle(struct st_evidence *evidence, struct st_crash_image *image,
                   struct st_libraries *libraries)
{
    image->is_settled = true;
    if (image->path[0] == '[' || image->path[0] == '<' || is_vdso(image)) {
        image->reason = SYMTRAIL_ANONYMOUS;
        return;
    }

    struct st_error why;
    struct judging judging = {evidence, image};
    image->module = st_libraries_find(libraries, image, &(struct st_image_judge){judge, &judging},
                                      &image->reason, &why);
    if (!image->module) {
        list_problem(&evidence->crash, image, image->path, why.message);
    } else if (!image->build_id) {
        check_calls(evidence, image);
    }
}

/* Only the C library has the trampoline, and reading code is too slow to do for every frame. */
static bool may_hold_trampoline(const struct st_crash_image *image)
{
    struct st_slice name = st_base_name(st_text_slice(image->path));
    return st_slice_starts(name, "libc.") || st_slice_starts(name, "libc-") ||
           st_slice_starts(name, "libpthread") || st_slice_starts(name, "ld-musl") ||
           (image->module->elf && !st_elf_section_of_type(image->module->elf, SHT_DYNAMIC));
}

static struct st_query query_without_file(const struct st_evidence *evidence, size_t index,
                                          enum symtrail_reason reason)
{
    const struct st_clue *clue = &evidence->clues.items[index];
    struct st_query query = {.path = image_of(evidence, clue)->path, .reason = reason};
    if (clue->kind == ST_CLUE_RUNTIME) {
        query.elf_addr =
            evidence->crash.frames.items[index].address - st_range_run_start(evidence, clue->range);
    } else if (clue->kind != ST_CLUE_SYMBOL && clue->kind != ST_CLUE_KERNEL_SYMBOL) {
        query.elf_addr = clue->offset;
    }
    return query;
}

static struct st_query make_query(struct st_evidence *evidence, size_t index,
                                  struct st_libraries *libraries)
{
    struct st_crash_frame *frame = &evidence->crash.frames.items[index];
    const struct st_clue *clue = &evidence->clues.items[index];
    struct st_crash_image *image = image_of(evidence, clue);
    if (!image) {
        return (struct st_query){.reason = SYMTRAIL_UNMAPPED};
    }
    if (!image->is_settled) {
        settle(evidence, image, libraries);
        image->may_hold_trampoline = image->module && may_hold_trampoline(image);
    }

    /* The vDSO calls nothing outside itself: a return into it is one from a signal handler. */
    bool is_return = clue->is_return && !(index > 0 && frame[-1].is_signal_return);
    if (!image->module) {
        frame->is_signal_return = is_return && is_vdso(image);
        return query_without_file(evidence, index, image->reason);
    }

    uint64_t elf_addr;
    if (!st_follow_clue(evidence, index, image->module, &elf_addr)) {
        struct st_error why;
        st_fail(&why, "%s has no single place that fits %s", image->module->path,
                clue->symbol ? clue->symbol : "a frame");
        list_problem(&evidence->crash, image, image->path, why.message);
        return query_without_file(evidence, index, SYMTRAIL_MODULE_MISMATCHED);
    }
    if (clue->kind == ST_CLUE_KERNEL_SYMBOL) {
        frame->address = elf_addr;
    }
    frame->is_signal_return =
        is_return && image->may_hold_trampoline && st_is_signal_return(image->module, elf_addr);
    if (is_return && !frame->is_signal_return) {
        elf_addr = st_address_in_call(image->module, elf_addr);
    }
    return (struct st_query){.module = image->module, .elf_addr = elf_addr};
}

/* Where our files say nothing, what the text itself says still holds. */
static void add_from_text(struct st_evidence *evidence, const struct st_clue *clue,
                          const struct st_settings *settings, struct symtrail_result *result)
{
    if (!result->build_id && clue->image) {
        result->build_id = image_of(evidence, clue)->build_id;
    }
    if (result->frame.function || !clue->symbol) {
        return;
    }

    struct st_buffer name = {0};
    bool is_mangled = st_demangle(&settings->demangling, st_text_slice(clue->symbol), &name);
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

static bool look_up(struct st_evidence *evidence, struct st_libraries *libraries,
                    struct lookups *lookups)
{
    static const struct st_source_ops ops = {.translate = translate};
    size_t first = evidence->resolved;
    size_t count = evidence->crash.frames.count - first;
    if (!st_vec_resize(&lookups->queries, count) || !st_vec_resize(&lookups->indexes, count) ||
        !st_vec_resize(&lookups->results, count)) {
        return false;
    }
    for (size_t i = 0; i < count; i++) {
        lookups->queries.items[i] = make_query(evidence, first + i, libraries);
        lookups->indexes.items[i] = i;
    }

    struct query_source source = {{&ops, libraries->symbolizer}, lookups->queries.items};
    if (st_source_answer(&source.base, lookups->indexes.items, count, 0, lookups->results.items)) {
        return false;
    }
    for (size_t i = 0; i < count; i++) {
        const struct st_clue *clue = &evidence->clues.items[first + i];
        struct symtrail_result *result = &evidence->crash.frames.items[first + i].result;
        if (clue->kind != ST_CLUE_NONE) {
            *result = lookups->results.items[i];
            add_from_text(evidence, clue, &libraries->symbolizer->settings, result);
        }
    }
    return true;
}

bool st_resolve(struct st_evidence *evidence, struct st_libraries *libraries)
{
    struct st_crash *crash = &evidence->crash;
    if (crash->failed || evidence->resolved == crash->frames.count) {
        return !crash->failed;
    }

    st_order_ranges(evidence);
    for (size_t i = evidence->resolved; i < crash->frames.count; i++) {
        attach_clue(evidence, i);
    }

    struct lookups lookups = {0};
    bool ok = look_up(evidence, libraries, &lookups);
    crash->failed |= !ok;
    evidence->resolved = crash->frames.count;
    st_vec_free(&lookups.queries);
    st_vec_free(&lookups.indexes);
    st_vec_free(&lookups.results);
    return !crash->failed;
}
