#include "tools/crash/log/parsed_crash.h"

#include <ctype.h>
#include <sys/stat.h>

#include "tools/crash/log/pattern.h"
#include "tools/crash/resolve/file_names.h"

#define SMALLEST_PAGE 0x1000
#define YEAR_1981 347155200

void st_parsed_crash_init(struct st_parsed_crash *parsed, const char *input, const char *format)
{
    *parsed = (struct st_parsed_crash){0};
    st_crash_init(&parsed->crash, input, format);
}

void st_parsed_crash_free(struct st_parsed_crash *parsed)
{
    st_crash_free(&parsed->crash);
    st_vec_free(&parsed->raw_frames);
    st_vec_free(&parsed->files);
    st_vec_free(&parsed->mappings);
    st_dict_free(&parsed->files_by_name);
}

/* Reproducible archives and package stores date their files 1970 or 1980, which says nothing. */
struct timespec st_log_written(int fd)
{
    struct timespec written = {0};
    struct stat status;
    if (fstat(fd, &status) != 0 || !S_ISREG(status.st_mode)) {
        clock_gettime(CLOCK_REALTIME, &written);
    } else if (status.st_mtim.tv_sec >= YEAR_1981) {
        written = status.st_mtim;
    }
    return written;
}

void st_parsed_crash_forget_results(struct st_parsed_crash *parsed)
{
    parsed->resolved = 0;
    ST_VEC_EACH (file, &parsed->files) {
        file->last_frame = 0;
        file->validated_count = 0;
    }
}

static const char *lower_case_text(struct st_crash *crash, struct st_slice string)
{
    char *text = (char *)st_crash_text(crash, string);
    for (size_t i = 0; text && i < string.length; i++) {
        text[i] = (char)tolower((unsigned char)text[i]);
    }
    return text;
}

uint32_t st_parsed_crash_file(struct st_parsed_crash *parsed, struct st_slice path,
                              struct st_slice build_id, uint64_t archive_offset)
{
    struct st_key key = ST_KEY(path, build_id, st_key_of(archive_offset));
    uint64_t number = st_dict_get(&parsed->files_by_name, key);
    if (number) {
        return (uint32_t)number;
    }

    struct st_crash *crash = &parsed->crash;
    struct st_crash_file file = {
        .path = st_crash_text(crash, path),
        .build_id = build_id.length ? lower_case_text(crash, build_id) : NULL,
        .archive_offset = archive_offset,
    };
    crash->failed = crash->failed || !st_vec_push(&parsed->files, file) ||
                    !st_dict_put(&parsed->files_by_name, key, parsed->files.count);
    return crash->failed ? ST_NO_CRASH_FILE : (uint32_t)parsed->files.count;
}

void st_parsed_crash_note_title(struct st_parsed_crash *parsed, uint32_t file,
                                struct st_slice before)
{
    struct st_crash_file *named = file ? &parsed->files.items[file - 1] : NULL;
    if (named && !named->before && before.length > 0 && named->path[0] &&
        !st_is_library_name(st_base_name(st_untyped_slice(named->path)))) {
        named->before = st_crash_text(&parsed->crash, before);
    }
}

struct st_crash_frame *st_parsed_crash_add_frame(struct st_parsed_crash *parsed, uint64_t address,
                                                 const struct st_raw_frame *raw)
{
    struct st_crash *crash = &parsed->crash;
    if (crash->threads.count == 0 && st_crash_add_thread(crash)) {
        crash->threads.items[0].crashed = true;
    }

    crash->failed = crash->failed || !st_vec_push(&parsed->raw_frames, *raw);
    struct st_crash_frame *frame = st_crash_add_frame(crash);
    if (frame) {
        frame->address = address;
    }
    return frame;
}

static bool take_permissions(struct st_slice *in)
{
    struct st_slice left = *in;
    struct st_slice word = st_scan_word(&left);
    bool found = word.length == 4 && strchr("r-", word.text[0]) && strchr("w-", word.text[1]) &&
                 strchr("x-", word.text[2]) && strchr("ps", word.text[3]);
    *in = found ? left : *in;
    return found;
}

static bool take_row(struct st_slice *in, struct st_logged_mapping *mapping)
{
    uint64_t size;
    if (st_match(in, "%x-%x ", &mapping->start, &mapping->end)) {
        mapping->has_file_offset = take_permissions(in);
        return !mapping->has_file_offset ||
               st_match(in, " %x %w %d", &mapping->file_offset, NULL, NULL);
    }

    mapping->has_file_offset = true;
    if (st_match(in, "0x%x 0x%x 0x%x 0x%x", &mapping->start, &mapping->end, &size,
                 &mapping->file_offset)) {
        take_permissions(in);
        return mapping->end - mapping->start == size;
    }
    return false;
}

bool st_parse_map_row(struct st_slice line, struct st_map_row *row)
{
    *row = (struct st_map_row){0};
    struct st_logged_mapping *mapping = &row->mapping;
    for (st_scan_blanks(&line); line.length > 0; st_scan_word(&line), st_scan_blanks(&line)) {
        struct st_slice left = line;
        if (st_is_hex_digit(line.text[0]) && take_row(&left, mapping) &&
            mapping->start < mapping->end && mapping->start % SMALLEST_PAGE == 0 &&
            mapping->end > SMALLEST_PAGE) {
            row->path = st_slice_trim(left);
            st_match_last(&row->path, "(deleted)", "");
            return true;
        }
    }
    return false;
}

void st_parsed_crash_add_mapping(struct st_parsed_crash *parsed, const struct st_map_row *row)
{
    if (row->path.length > 0) {
        struct st_logged_mapping mapping = row->mapping;
        mapping.file = st_parsed_crash_file_at(parsed, row->path);
        parsed->crash.failed = parsed->crash.failed || !st_vec_push(&parsed->mappings, mapping);
    }
}
