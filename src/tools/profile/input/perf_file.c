#include "tools/profile/input/perf_file.h"

#include "base/sort.h"
#include "formats/elf/notes.h"
#include "tools/profile/input/readers.h"

#define MAGIC "PERFILE2"
#define SWAPPED_MAGIC "2ELIFREP"
#define STREAM_HEADER_SIZE 16
#define FEATURE_WORDS 4
#define WORD sizeof(uint64_t)
#define BUILD_ID_ROOM 20
#define MISC_BUILD_ID_SIZE (1U << 15)

/* The records that perf itself adds. */
enum {
    RECORD_HEADER_ATTR = 64,
    RECORD_HEADER_TRACING_DATA = 66,
    RECORD_HEADER_BUILD_ID = 67,
    RECORD_AUXTRACE = 71,
    RECORD_HEADER_FEATURE = 80,
    RECORD_COMPRESSED = 81,
    RECORD_COMPRESSED2 = 83,
};

enum {
    FEATURE_BUILD_ID = 2,
    FEATURE_ARCH = 6,
};

bool st_is_perf_data(struct st_slice content)
{
    return st_slice_starts(content, MAGIC) || st_slice_starts(content, SWAPPED_MAGIC);
}

void st_perf_file_free(struct st_perf_file *file)
{
    st_vec_free(&file->events);
    st_vec_free(&file->records);
    st_map_free(&file->event_by_id);
    st_dict_free(&file->build_id_by_path);
    st_vec_free(&file->build_ids);
    st_vec_free(&file->compressed);
    st_vec_free(&file->decompressed);
}

struct st_build_id st_perf_file_build_id(const struct st_perf_file *file, struct st_slice path)
{
    uint64_t number = st_dict_get(&file->build_id_by_path, ST_KEY(path));
    return number ? file->build_ids.items[number - 1] : (struct st_build_id){0};
}

/* The part of a section that the file has. */
static struct st_cursor read_section(struct st_cursor *in, struct st_slice content)
{
    uint64_t offset = st_min(st_read_u64(in), content.length);
    uint64_t size = st_min(st_read_u64(in), content.length - offset);
    return st_cursor_over(content.text + offset, size, false);
}

static void add_event(struct st_perf_file *file, struct st_cursor attr, struct st_cursor ids)
{
    struct perf_event_attr event = {0};
    if (st_cursor_left(&attr) < PERF_ATTR_SIZE_VER0) {
        return;
    }
    memcpy(&event, attr.at, st_min(st_cursor_left(&attr), sizeof event));
    st_vec_add(&file->events, event);
    while (st_cursor_left(&ids) >= WORD) {
        st_must(st_map_put(&file->event_by_id, st_read_u64(&ids), file->events.count));
    }
}

/* Before Linux 5.10 there is no size, and a shorter id is padded with zeros. */
static void add_build_id(struct st_perf_file *file, uint16_t misc, struct st_cursor in)
{
    st_skip(&in, sizeof(uint32_t)); /* the machine's pid */
    struct st_cursor bytes = st_read_block(&in, BUILD_ID_ROOM);
    size_t size = st_read_u32(&in) & 0xff;
    struct st_slice path = st_read_string(&in);
    if (in.failed) {
        return;
    }

    struct st_build_id id = st_build_id_unpadded(bytes.at);
    if (!(misc & MISC_BUILD_ID_SIZE) ||
        (size <= BUILD_ID_ROOM && st_build_id_set(&id, bytes.at, size))) {
        st_vec_add(&file->build_ids, id);
        st_must(st_dict_put(&file->build_id_by_path, ST_KEY(path), file->build_ids.count));
    }
}

/* Sets *body to what follows the header. False at the end, and at a record that is not whole. */
static bool next_record(struct st_cursor *in, struct perf_event_header *header,
                        struct st_cursor *body)
{
    struct st_cursor rest = *in;
    header->type = st_read_u32(&rest);
    header->misc = st_read_u16(&rest);
    header->size = st_read_u16(&rest);
    *body = st_read_block(&rest, (uint64_t)header->size - sizeof *header);
    if (rest.failed) {
        return false;
    }
    *in = rest;
    return true;
}

static void read_feature(struct st_perf_file *file, uint64_t feature, struct st_cursor in)
{
    struct perf_event_header header;
    struct st_cursor body;
    while (feature == FEATURE_BUILD_ID && next_record(&in, &header, &body)) {
        add_build_id(file, header.misc, body);
    }
    if (feature == FEATURE_ARCH && st_skip(&in, sizeof(uint32_t))) {
        file->machine = st_read_string(&in);
    }
}

/* Some have their payload after them, which `in` then skips. */
static void take_own_record(struct st_perf_file *file, const struct perf_event_header *header,
                            struct st_cursor body, struct st_cursor *in)
{
    struct st_cursor part = body;
    switch (header->type) {
    case RECORD_HEADER_ATTR:
        st_skip(&part, offsetof(struct perf_event_attr, size));
        part = st_read_block(&body, st_read_u32(&part));
        add_event(file, part, body);
        break;
    case RECORD_HEADER_BUILD_ID:
        add_build_id(file, header->misc, body);
        break;
    case RECORD_HEADER_FEATURE:
        st_skip(&body, WORD);
        read_feature(file, st_read_u64(&part), body);
        break;
    case RECORD_HEADER_TRACING_DATA:
    case RECORD_AUXTRACE:
        st_skip(in,
                st_min(header->type == RECORD_AUXTRACE ? st_read_u64(&body) : st_read_u32(&body),
                       st_cursor_left(in)));
        break;
    case RECORD_COMPRESSED:
    case RECORD_COMPRESSED2:
        part = header->type == RECORD_COMPRESSED ? body : st_read_block(&body, st_read_u64(&body));
        st_must(st_vec_append(&file->compressed, part.at, st_cursor_left(&part)));
        break;
    default:
        break;
    }
}

/* Returns how many bytes are left after the last whole record. */
static size_t list_records(struct st_perf_file *file, struct st_cursor in)
{
    struct perf_event_header header;
    struct st_cursor body;
    while (next_record(&in, &header, &body)) {
        if (header.type >= RECORD_HEADER_ATTR) {
            take_own_record(file, &header, body, &in);
        } else {
            struct st_perf_file_record record = {.bytes = body.at - sizeof header,
                                                 .number = (uint32_t)file->records.count};
            st_vec_add(&file->records, record);
        }
    }
    return st_cursor_left(&in);
}

/* The word for `field`: in a sample from its start, and in another record from its end. */
static uint64_t read_field(const struct st_perf_file_record *record,
                           const struct perf_event_attr *event, uint64_t field)
{
    static const uint64_t from_start[] = {PERF_SAMPLE_IDENTIFIER, PERF_SAMPLE_IP,   PERF_SAMPLE_TID,
                                          PERF_SAMPLE_TIME,       PERF_SAMPLE_ADDR, PERF_SAMPLE_ID};
    static const uint64_t from_end[] = {PERF_SAMPLE_IDENTIFIER, PERF_SAMPLE_CPU,
                                        PERF_SAMPLE_STREAM_ID, PERF_SAMPLE_ID, PERF_SAMPLE_TIME};
    struct perf_event_header header;
    memcpy(&header, record->bytes, sizeof header);
    bool is_sample = header.type == PERF_RECORD_SAMPLE;
    if (!(event->sample_type & field) || (!is_sample && !event->sample_id_all)) {
        return 0;
    }

    size_t skipped = 0;
    for (const uint64_t *before = is_sample ? from_start : from_end; *before != field; before++) {
        skipped += event->sample_type & *before ? WORD : 0;
    }
    struct st_cursor in = st_cursor_over(record->bytes, header.size, false);
    st_skip(&in, is_sample ? sizeof header + skipped : header.size - skipped - WORD);
    return st_read_u64(&in);
}

static int compare_records(const void *left, const void *right)
{
    const struct st_perf_file_record *a = left;
    const struct st_perf_file_record *b = right;
    return a->time_ns != b->time_ns ? (a->time_ns > b->time_ns) - (a->time_ns < b->time_ns)
                                    : (a->number > b->number) - (a->number < b->number);
}

/* All events have their id in the same place. */
static void sort_records(struct st_perf_file *file)
{
    const struct perf_event_attr *first = file->events.items;
    uint64_t id_field =
        first->sample_type & PERF_SAMPLE_IDENTIFIER ? PERF_SAMPLE_IDENTIFIER : PERF_SAMPLE_ID;
    ST_VEC_EACH (record, &file->records) {
        uint64_t number = st_map_get(&file->event_by_id, read_field(record, first, id_field));
        record->event = number ? (uint32_t)number - 1 : 0;
        record->time_ns = read_field(record, &first[record->event], PERF_SAMPLE_TIME);
    }
    st_vec_sort(&file->records, compare_records);
}

/* Returns the records. Until perf ends, the header gives them no size, and no features follow. */
static struct st_cursor read_header(struct st_perf_file *file, struct st_cursor in,
                                    struct st_slice content, const char **lack)
{
    uint64_t attr_size = st_read_u64(&in);
    struct st_cursor attrs = read_section(&in, content);
    size_t id_bytes = 0;
    while (attr_size > 2 * WORD && st_cursor_left(&attrs) >= attr_size) {
        struct st_cursor attr = st_read_block(&attrs, attr_size - 2 * WORD);
        struct st_cursor ids = read_section(&attrs, content);
        id_bytes += st_cursor_left(&ids); /* in a damaged file, all may share one long list */
        add_event(file, attr, id_bytes <= content.length ? ids : (struct st_cursor){0});
    }

    uint64_t offset = st_min(st_read_u64(&in), content.length);
    uint64_t size = st_read_u64(&in);
    struct st_cursor rest = st_cursor_over(content.text + offset, content.length - offset, false);
    if (size == 0 || size > st_cursor_left(&rest)) {
        *lack = size ? "it is cut short" : "perf record did not finish it";
        return rest;
    }

    struct st_cursor records = st_read_block(&rest, size);
    st_skip(&in, 2 * WORD); /* event types, which are long unused */
    for (unsigned word = 0; word < FEATURE_WORDS; word++) {
        for (uint64_t bits = st_read_u64(&in); bits; bits &= bits - 1) {
            struct st_cursor place = rest;
            uint64_t end = st_read_u64(&place) + st_read_u64(&place);
            *lack =
                place.failed || end > content.length ? "it is cut short in its features" : *lack;
            read_feature(file, 64 * word + (unsigned)__builtin_ctzll(bits),
                         read_section(&rest, content));
        }
    }
    return records;
}

bool st_perf_file_read(struct st_perf_file *file, struct st_profile_input *input,
                       struct st_slice content, struct st_error *err)
{
    if (!st_slice_starts(content, MAGIC) || BYTE_ORDER == BIG_ENDIAN) {
        return st_fail(err, "it is perf.data of a big-endian machine, which is not read");
    }

    const char *lack = NULL;
    struct st_cursor in = st_cursor_over(content.text, content.length, false);
    st_skip(&in, strlen(MAGIC));
    if (st_read_u64(&in) != STREAM_HEADER_SIZE) {
        in = read_header(file, in, content, &lack);
    }
    size_t left = list_records(file, in);
    if (file->events.count == 0) {
        return st_fail(err, "its header is cut short or damaged: it describes no event");
    }

    if (file->compressed.count > 0) {
        bool was_cut; /* always, since perf never ends its stream */
        struct st_slice stream = {(const char *)file->compressed.items, file->compressed.count};
        if (!st_decompress_profile(ST_CODEC_ZSTD, stream, &file->decompressed, &was_cut, err)) {
            return st_fail_in(err, "its compressed records");
        }
        list_records(file,
                     st_cursor_over(file->decompressed.items, file->decompressed.count, false));
    }
    sort_records(file);

    if (lack || left) {
        st_profile_add_note(&input->profile, "%s: %s; its records are whole up to byte %zu",
                            input->path, lack ? lack : "it is cut short or damaged",
                            (size_t)((const char *)in.end - content.text) - left);
    }
    return true;
}
