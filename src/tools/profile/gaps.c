#include "tools/profile/gaps.h"

#include <inttypes.h>

#include "base/must.h"
#include "tools/profile/runtimes.h"

#define NOTABLE_PERCENT 5
#define NOTABLE_TICKS 10
#define NOTABLE_FILES 5

static const struct cut_words {
    struct st_profile_reason reason;
    const char *note; /* it follows "N% of the stacks"; NULL where it depends on the flags */
} cut_words[] = {
    [ST_CUT_COPY] = {{"stack_copy_full", "the stack is deeper than its copy"}},
    [ST_CUT_GUESS] = {{"stack_copy_full", "the stack is deeper than its copy"},
                      "are of coroutines, and deeper than their copy was then; it grows with each "
                      "such stack, so sample for longer"},
    [ST_CUT_DEPTH] = {{"frame_limit", "there are more frames than are followed"}},
    [ST_CUT_FRAME_POINTER] = {{"no_frame_pointer", "this code keeps no frame pointer"},
                              "break off in code without frame pointers; pass --unwind dwarf"},
    [ST_CUT_32_BIT] = {{"no_frame_pointer", "this 32-bit code keeps no frame pointer"},
                       "break off in 32-bit code, which needs frame pointers; build it and its "
                       "libraries with -fno-omit-frame-pointer"},
    [ST_CUT_GENERATED] = {{"no_frame_pointer", "this generated code keeps no frame pointer"},
                          "break off in generated code that keeps no frame pointer; Java keeps "
                          "one with -XX:+PreserveFramePointer"},
    [ST_CUT_NO_RULES] = {{"no_unwind_rules", "this code has no unwind rules or frame pointer"},
                         "break off in code that has neither unwind rules nor a frame pointer; "
                         "build it with -fasynchronous-unwind-tables or -fno-omit-frame-pointer"},
    [ST_CUT_NO_FILE] = {{"module_not_found", "the file with this code's unwind rules is missing"},
                        "break off in code whose file could not be read"},
    [ST_CUT_UNREADABLE] = {{"stack_unreadable", "the caller's frame could not be read"},
                           "break off where the caller's frame could not be read: it is on "
                           "another stack, or beyond a page that is not in memory"},
    [ST_CUT_KERNEL] = {{"frame_limit", "the kernel has more frames than are followed"},
                       "have more frames in the kernel than it reports"},
    [ST_CUT_UNSEEN] = {{"wait_unseen", "the stack of this wait could not be read in time"},
                       "are of waits whose stack could not be read in time; with CAP_BPF and "
                       "CAP_PERFMON each wait has one"},
};

const struct st_profile_reason *st_reason_of_cut(enum st_cut cut)
{
    return &cut_words[cut].reason;
}

/* The share of all samples in percent, or 0 if it is too small to be worth a note. */
static unsigned notable_share(const struct st_recorder *recorder, uint64_t count)
{
    uint64_t percent = recorder->sample_count ? 100 * count / recorder->sample_count : 0;
    return percent >= NOTABLE_PERCENT ? (unsigned)percent : 0;
}

static void put_copy_size(struct st_buffer *out, uint32_t bytes)
{
    bool is_large = bytes >= ST_MIB;
    st_put_format(out, "the copy of %zu %s", bytes / (is_large ? ST_MIB : ST_KIB),
                  is_large ? "MiB" : "KiB");
}

static void put_depth_remedy(struct st_buffer *out, const struct st_sampler *sampler,
                             enum st_cut cut)
{
    enum st_unwinding unwinding = sampler->sampling->unwinding;
    if (sampler->bpf && unwinding != ST_UNWIND_DWARF) {
        st_put_format(out, "; pass --unwind %s", unwinding == ST_UNWIND_FP ? "auto" : "dwarf");
    }
    if (sampler->bpf) {
        return;
    }

    st_put(out, "; the bpf back end takes whole stacks. Otherwise ");
    if (unwinding != ST_UNWIND_DWARF) {
        st_put(out, "pass --unwind dwarf to copy 64 KiB, or ");
    }
    st_put(out, cut == ST_CUT_COPY ? "build the program and its libraries with frame pointers"
                                   : "raise kernel.perf_event_max_stack for code that has them");
}

static void put_depth_note(struct st_buffer *out, const struct st_recorder *recorder,
                           const struct st_sampler *sampler, enum st_cut cut)
{
    const struct st_sampling *sampling = recorder->sampling;
    st_put(out, "are deeper than ");
    if (sampling->stack_bytes) {
        put_copy_size(out, sampling->stack_bytes);
    }
    if (cut == ST_CUT_DEPTH) {
        st_put_format(out, "%sthe %u frames that frame pointers are followed for",
                      sampling->stack_bytes ? " and " : "", sampling->chain_limit);
    }
    if (sampler) {
        put_depth_remedy(out, sampler, cut);
    } else {
        st_put(out, "; symtrail's own recording takes whole stacks");
    }
}

static void note_cuts(const struct st_recorder *recorder, const struct st_sampler *sampler)
{
    for (enum st_cut cut = ST_CUT_NONE + 1; cut < ST_CUT_KINDS; cut++) {
        unsigned percent = notable_share(recorder, recorder->cuts[cut]);
        if (!percent) {
            continue;
        }
        ST_CLEANUP(st_buffer_free) struct st_buffer words = {0};
        if (!sampler && cut == ST_CUT_FRAME_POINTER) {
            st_put(&words,
                   "break off in code without frame pointers; record with --call-graph dwarf");
        } else if (cut_words[cut].note) {
            st_put(&words, cut_words[cut].note);
        } else {
            put_depth_note(&words, recorder, sampler, cut);
        }
        st_profile_add_note(recorder->profile, "%u%% of the stacks %s", percent,
                            st_must(st_buffer_string(&words)));
    }
}

static void note_losses(const struct st_recorder *recorder, const struct st_sampler *sampler)
{
    struct st_profile *profile = recorder->profile;
    uint64_t lost = sampler->losses.samples;
    if (lost) {
        st_profile_add_note(profile,
                            "%" PRIu64 " %s lost to a full buffer, and %" PRIu64
                            " kept; the shares leave those moments out. Lower -F%s",
                            lost, lost == 1 ? "sample was" : "samples were", recorder->sample_count,
                            sampler->sampling->stack_bytes ? ", or pass --unwind fp" : "");
    }
    if (sampler->losses.changes) {
        st_profile_add_note(profile,
                            "%" PRIu64 " reports of new processes and mappings were "
                            "lost to a full buffer; code that was gone by then has no names",
                            sampler->losses.changes);
    }
    if (!lost && recorder->sample_count == 0 && !sampler->sampling->is_wall) {
        st_profile_add_note(profile,
                            "no samples: time on a processor is sampled, %u times a second (-F); "
                            "--wall also samples the time that threads wait",
                            sampler->sampling->frequency);
    }
}

static void note_missed_ticks(const struct st_recorder *recorder, const struct st_sampler *sampler)
{
    uint64_t period_ns = st_period_ns(sampler->sampling);
    uint64_t ticks = sampler->losses.unsampled_ns / period_ns;
    uint64_t taken = recorder->sample_count + sampler->losses.samples;
    if (ticks < NOTABLE_TICKS || 100 * ticks < NOTABLE_PERCENT * taken) {
        return;
    }
    const char *cause =
        "without BPF, a thread is sampled only after each whole period that it runs";
    if (sampler->perf.omits_kernel) {
        cause = "it was spent in the kernel, or by threads that ran for less than a period";
    } else if (sampler->losses.is_too_fast) {
        cause = "the kernel skips ticks that come too fast; lower -F";
    }
    st_profile_add_note(recorder->profile,
                        "%.2f s more of processor time has no samples, and is in no share: %s",
                        (double)sampler->losses.unsampled_ns / ST_NS_PER_SECOND, cause);
}

static void note_replaced_code(const struct st_recorder *recorder)
{
    uint64_t uncertain = 0;
    ST_VEC_EACH (version, &recorder->generators.versions) {
        uncertain +=
            recorder->profile->locations.items[version->location].reason ? version->self : 0;
    }
    unsigned percent = notable_share(recorder, uncertain);
    if (percent) {
        st_profile_add_note(recorder->profile,
                            "%u%% of the samples are in generated code that was replaced, "
                            "and have no name: the perf map does not tell which code ran",
                            percent);
    }
}

/* A memfd that holds generated code is no broken program, and nor is a file that a map names. */
static bool lacks_file(const struct st_segment *segment, const struct st_profile_location *location)
{
    const struct st_mapped_file *mapped = segment ? segment->vma.file : NULL;
    if (!mapped || location->result->symbol || location->reason) {
        return false;
    }
    return mapped->reason ? !st_slice_starts(mapped->mapping.path, "/memfd:")
                          : location->result->reason == SYMTRAIL_FILE_CHANGED;
}

static void note_files(const struct st_recorder *recorder)
{
    struct st_profile *profile = recorder->profile;
    ST_CLEANUP(st_map_free) struct st_map noted = {0};
    ST_VEC_EACH (location, &profile->locations) {
        const struct st_segment *segment =
            st_map_get_pointer(&recorder->segments.by_mapping, location->mapping);
        if (!lacks_file(segment, location) || st_map_get(&noted, (uintptr_t)segment->vma.file)) {
            continue;
        }
        const struct st_mapped_file *mapped = segment->vma.file;
        st_must(st_map_put(&noted, (uintptr_t)mapped, true));
        if (noted.count <= NOTABLE_FILES && mapped->reason) {
            st_profile_add_note(profile, "%s", mapped->problem);
        } else if (noted.count <= NOTABLE_FILES) {
            st_profile_add_note(profile,
                                "%s: written to while it was profiled, so its code has no names",
                                mapped->path);
        }
    }
    if (noted.count > NOTABLE_FILES) {
        st_profile_add_note(profile, "%zu more files could not be used",
                            noted.count - NOTABLE_FILES);
    }
}

void st_note_gaps(const struct st_recorder *recorder, const struct st_sampler *sampler,
                  bool has_names)
{
    if (sampler) {
        note_losses(recorder, sampler);
        note_missed_ticks(recorder, sampler);
    }
    note_cuts(recorder, sampler);
    if (has_names) {
        st_note_runtimes(recorder);
        note_replaced_code(recorder);
    }
    note_files(recorder);
}
