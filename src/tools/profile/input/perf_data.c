/* Reads perf.data by replaying its records to the recorder that live samples go to. */
#include "formats/elf/notes.h"
#include "symbolize/kernel/kernel.h"
#include "tools/profile/gaps.h"
#include "tools/profile/input/perf_file.h"
#include "tools/profile/input/perf_mapped_files.h"
#include "tools/profile/input/readers.h"
#include "tools/profile/naming.h"
#include "tools/profile/records.h"

#define DEFAULT_CHAIN_LIMIT 127

/* It lasts as long as the input, since the names in the profile are of its files. */
struct st_perf_replay {
    struct st_perf_mapped_files files;
    struct st_replay replay;
    struct st_sampling sampling;
    struct st_recorder recorder;
};

/* What lasts while the records are read. */
struct perf_reader {
    struct st_profile *profile;
    struct st_perf_file file;
    struct st_perf_replay *kept;
    struct st_listener next;
    const struct perf_event_attr *shown; /* the event whose samples make the profile */
    struct st_vmas kernel_code;          /* the owner of each is a struct st_profile_mapping */
    uint64_t first_ns;
    uint64_t last_ns;
    uint64_t idle_samples;
    uint64_t other_samples;
    uint64_t throttles;
};

static bool is_clock(const struct perf_event_attr *event)
{
    return event->type == PERF_TYPE_SOFTWARE &&
           (event->config == PERF_COUNT_SW_CPU_CLOCK || event->config == PERF_COUNT_SW_TASK_CLOCK);
}

static const char *unit_of(const struct perf_event_attr *event)
{
    static const char *const hardware[] = {"cycles",       "instructions", "cache-references",
                                           "cache-misses", "branches",     "branch-misses"};
    static const char *const software[] = {"samples",          "samples",        "page-faults",
                                           "context-switches", "cpu-migrations", "minor-faults",
                                           "major-faults"};
    uint32_t config = (uint32_t)event->config;
    return event->type == PERF_TYPE_HARDWARE && config < ST_COUNT(hardware)   ? hardware[config]
           : event->type == PERF_TYPE_SOFTWARE && config < ST_COUNT(software) ? software[config]
                                                                              : "events";
}

/* A processor with two kinds of core has an event for each, which differ in their upper half. */
static bool is_shown(const struct perf_reader *reader, const struct perf_event_attr *event)
{
    const struct perf_event_attr *shown = reader->shown;
    return event == shown ||
           (event->type == PERF_TYPE_HARDWARE && shown->type == event->type &&
            event->config != shown->config && (uint32_t)event->config == (uint32_t)shown->config);
}

static uint32_t type_of(const struct st_perf_file_record *record)
{
    return st_load32(record->bytes, false);
}

/* It is the first that has samples, as in `perf report`. */
static void choose_event(struct perf_reader *reader)
{
    uint32_t chosen = UINT32_MAX;
    ST_VEC_EACH (record, &reader->file.records) {
        if (type_of(record) == PERF_RECORD_SAMPLE) {
            chosen = record->event < chosen ? record->event : chosen;
            reader->first_ns = reader->first_ns ? reader->first_ns : record->time_ns;
            reader->last_ns = record->time_ns;
        }
    }

    const struct perf_event_attr *event = &reader->file.events.items[chosen + 1 ? chosen : 0];
    reader->shown = event;
    reader->profile->unit = unit_of(event);
    if (is_clock(event) && event->sample_period) {
        reader->profile->period_ns =
            event->freq ? ST_NS_PER_SECOND / event->sample_freq : event->sample_period;
    }
    reader->profile->duration_ns = reader->last_ns - reader->first_ns + reader->profile->period_ns;
}

static const struct st_arch *arch_of(struct st_slice machine)
{
    return machine.length == 0               ? st_sampled_arch()
           : st_slice_is(machine, "x86_64")  ? &st_arch_x86_64
           : st_slice_is(machine, "aarch64") ? &st_arch_aarch64
           : st_slice_is(machine, "riscv64") ? &st_arch_riscv64
                                             : NULL;
}

static void take_sample(void *context, const struct st_sample *sample)
{
    struct perf_reader *reader = context;
    reader->idle_samples += sample->pid == 0;
    reader->next.sample(reader->next.context, sample);
}

/* The kernel's own mapping is named for a symbol, and has that symbol's address as its offset. */
static void map_kernel_code(struct perf_reader *reader, const struct st_mapping *from)
{
    bool is_core = st_slice_starts(from->path, ST_KERNEL_MAPPING);
    char id_text[ST_BUILD_ID_TEXT_SIZE];
    struct st_build_id id =
        from->build_id.size
            ? from->build_id
            : st_perf_file_build_id(&reader->file,
                                    is_core ? st_slice_of(ST_KERNEL_MAPPING) : from->path);
    struct st_profile_mapping mapping = {
        .start = is_core && from->file_offset ? from->file_offset : from->start,
        .end = from->end,
        .path = st_profile_keep(reader->profile, from->path),
        .build_id = id.size ? st_build_id_format(&id, id_text) : NULL,
    };
    if (mapping.start == 0 || mapping.start >= mapping.end) {
        return; /* kernel addresses were hidden from perf */
    }

    /* It is added to the profile last, since pprof takes the first mapping for the program. */
    mapping.build_id = st_profile_keep(reader->profile, st_slice_of(mapping.build_id));
    struct st_vma vma = {
        .start = mapping.start,
        .end = mapping.end,
        .owner = st_must(st_arena_copy(&reader->profile->arena, &mapping, sizeof mapping)),
    };
    st_must(st_vmas_map(&reader->kernel_code, &vma));
    if (is_core) {
        reader->kept->files.has_our_kernel = st_is_running_kernel(&id);
        st_perf_use_cached_kallsyms(reader->kept->files.input, &id);
    }
}

static void take_change(void *context, const struct st_change *change)
{
    struct perf_reader *reader = context;
    struct st_change whole = *change;
    if (change->kind == ST_CHANGE_MAP && (int32_t)change->pid == -1) {
        map_kernel_code(reader, &change->mapping);
        return;
    }
    if (change->kind == ST_CHANGE_MAP && change->mapping.build_id.size == 0) {
        whole.mapping.build_id = st_perf_file_build_id(&reader->file, change->mapping.path);
    }
    if (change->kind <= ST_CHANGE_LOST) {
        reader->next.change(reader->next.context, &whole);
    }
}

static void expect_kernel(struct st_profile_input *input)
{
    const struct st_perf_replay *kept = input->replay;
    bool has_kernel = kept->files.has_our_kernel || input->kernel.saved_list;
    if (input->symbolizes && has_kernel && kept->recorder.has_kernel_frames) {
        st_kernel_opener_begin(&input->kernel, input->symbolizer);
    }
}

static void replay_records(struct perf_reader *reader, struct st_profile_input *input)
{
    struct st_listener listener = {take_sample, take_change, reader};
    struct st_record_state state = {.chain_limit = reader->kept->sampling.chain_limit};
    ST_AUTO_FREE uint64_t *aligned = st_xcalloc(1, ST_MAX_RECORD + ST_SLACK);
    ST_VEC_EACH (record, &reader->file.records) {
        const struct perf_event_attr *event = &reader->file.events.items[record->event];
        reader->throttles += type_of(record) == PERF_RECORD_THROTTLE;
        if (type_of(record) == PERF_RECORD_SAMPLE && !is_shown(reader, event)) {
            reader->other_samples++;
            continue;
        }

        const void *bytes = record->bytes;
        if ((uintptr_t)bytes % sizeof *aligned != 0) {
            size_t size =
                st_load16(record->bytes + offsetof(struct perf_event_header, size), false);
            bytes = memcpy(aligned, bytes, size);
        }
        state.layout = st_sample_layout_of(event, reader->kept->replay.arch);
        state.layout.weighs_periods = !is_clock(event);
        st_record_deliver(bytes, record->time_ns, &listener, &state);
        expect_kernel(input);
    }

    struct st_profile *profile = reader->profile;
    uint64_t heard = reader->kept->recorder.heard;
    profile->sample_size = heard ? (double)profile->total / (double)heard : 1;
    profile->lost = state.lost;
}

static void place_kernel_locations(struct perf_reader *reader)
{
    ST_VEC_EACH (location, &reader->profile->locations) {
        const struct st_vma *vma =
            location->is_kernel ? st_vmas_find(&reader->kernel_code, location->runtime_addr) : NULL;
        if (vma) {
            location->mapping = st_profile_add_mapping(reader->profile, vma->owner);
        }
    }
}

static void note_omissions(const struct perf_reader *reader)
{
    struct st_profile *profile = reader->profile;
    if (profile->lost) {
        st_profile_add_note(
            profile, "perf lost %ju records to a full buffer; the shares leave those moments out",
            (uintmax_t)profile->lost);
    }
    if (reader->throttles) {
        st_profile_add_note(
            profile, "the kernel throttled sampling %ju times; the shares leave those moments out",
            (uintmax_t)reader->throttles);
    }
    if (reader->idle_samples) {
        st_profile_add_note(profile, "%ju samples of idle processors are left out",
                            (uintmax_t)reader->idle_samples);
    }
    if (reader->other_samples) {
        st_profile_add_note(profile,
                            "it shows the first event, and leaves out %ju samples of others",
                            (uintmax_t)reader->other_samples);
    }
    if (!(reader->shown->sample_type & (PERF_SAMPLE_CALLCHAIN | PERF_SAMPLE_STACK_USER))) {
        st_profile_add_note(profile, "it has no callers; record with --call-graph dwarf");
        memset(reader->kept->recorder.cuts, 0, sizeof reader->kept->recorder.cuts);
    }
}

static void name_locations(struct perf_reader *reader, struct st_profile_input *input)
{
    struct st_recorder *recorder = &reader->kept->recorder;
    struct st_namer namer;
    st_namer_init(&namer, input->symbolizer, reader->profile, &recorder->segments,
                  input->symbolizes);
    st_namer_leave_kernel(&namer);
    st_name_locations(&namer);
    st_namer_free(&namer);

    place_kernel_locations(reader);
    if (input->symbolizes) {
        st_generators_name(&recorder->generators);
        st_name_stored_kernel(input);
    }
}

static void replay(struct perf_reader *reader, struct st_profile_input *input)
{
    choose_event(reader);
    const struct perf_event_attr *event = reader->shown;
    struct st_perf_replay *kept = input->replay = reader->kept = st_xnew(struct st_perf_replay);
    kept->files.input = input;
    kept->replay =
        (struct st_replay){arch_of(reader->file.machine), st_perf_open_mapped, &kept->files};
    kept->sampling = (struct st_sampling){
        .frequency = 1,
        .replay = &kept->replay,
        .stack_bytes = event->sample_type & PERF_SAMPLE_STACK_USER ? event->sample_stack_user : 0,
        .chain_limit = event->sample_max_stack ? event->sample_max_stack : DEFAULT_CHAIN_LIMIT,
    };
    st_recorder_init(&kept->recorder, input->symbolizer, reader->profile, NULL, &kept->sampling);
    kept->recorder.start_ns = reader->first_ns;
    reader->next = st_recorder_listener(&kept->recorder);

    replay_records(reader, input);
    name_locations(reader, input);
    note_omissions(reader);
    st_note_gaps(&kept->recorder, NULL, input->symbolizes);
}

bool st_read_perf_data(struct st_profile_input *input, struct st_slice content,
                       struct st_error *err)
{
    struct perf_reader reader = {.profile = &input->profile};
    bool ok = st_perf_file_read(&reader.file, input, content, err);
    if (ok) {
        replay(&reader, input);
    }
    st_perf_file_free(&reader.file);
    st_vmas_free(&reader.kernel_code);
    return ok;
}

void st_perf_replay_free(struct st_perf_replay *replay)
{
    if (replay) {
        st_recorder_free(&replay->recorder);
        free(replay);
    }
}
