#include "tools/crash/parsed_crash.h"

#include <ctype.h>
#include <sys/stat.h>

#include "tools/crash/file_names.h"
#include "tools/crash/formats/pattern.h"

#define SMALLEST_PAGE 0x1000
#define YEAR_1981 347155200

void st_parsed_crash_init(struct st_parsed_crash *evidence, const char *input, const char *format)
{
    *evidence = (struct st_parsed_crash){0};
    st_crash_init(&evidence->crash, input, format);
}

void st_parsed_crash_free(struct st_parsed_crash *evidence)
{
    st_crash_free(&evidence->crash);
    st_vec_free(&evidence->clues);
    st_vec_free(&evidence->images);
    st_vec_free(&evidence->ranges);
    st_dict_free(&evidence->images_by_name);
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

void st_parsed_crash_forget_results(struct st_parsed_crash *evidence)
{
    evidence->resolved = 0;
    ST_VEC_EACH (image, &evidence->images) {
        image->last_clue = 0;
        image->judged = 0;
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

uint32_t st_parsed_crash_file(struct st_parsed_crash *evidence, struct st_slice path,
                              struct st_slice build_id, uint64_t archive_offset)
{
    struct st_key key = ST_KEY(path, build_id, st_key_of(archive_offset));
    uint64_t number = st_dict_get(&evidence->images_by_name, key);
    if (number) {
        return (uint32_t)number;
    }

    struct st_crash *crash = &evidence->crash;
    struct st_crash_file image = {
        .path = st_crash_text(crash, path),
        .build_id = build_id.length ? lower_case_text(crash, build_id) : NULL,
        .archive_offset = archive_offset,
    };
    crash->failed = crash->failed || !st_vec_push(&evidence->images, image) ||
                    !st_dict_put(&evidence->images_by_name, key, evidence->images.count);
    return crash->failed ? ST_NO_CRASH_FILE : (uint32_t)evidence->images.count;
}

void st_parsed_crash_note_title(struct st_parsed_crash *evidence, uint32_t image,
                                struct st_slice before)
{
    struct st_crash_file *named = image ? &evidence->images.items[image - 1] : NULL;
    if (named && !named->before && before.length > 0 && named->path[0] &&
        !st_is_library_name(st_base_name(st_untyped_slice(named->path)))) {
        named->before = st_crash_text(&evidence->crash, before);
    }
}

struct st_crash_frame *st_parsed_crash_add_frame(struct st_parsed_crash *evidence, uint64_t address,
                                                 const struct st_raw_frame *clue)
{
    struct st_crash *crash = &evidence->crash;
    if (crash->threads.count == 0 && st_crash_add_thread(crash)) {
        crash->threads.items[0].crashed = true;
    }

    crash->failed = crash->failed || !st_vec_push(&evidence->clues, *clue);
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

static bool take_row(struct st_slice *in, struct st_mapped_range *range)
{
    uint64_t size;
    if (st_match(in, "%x-%x ", &range->start, &range->end)) {
        range->has_file_offset = take_permissions(in);
        return !range->has_file_offset ||
               st_match(in, " %x %w %d", &range->file_offset, NULL, NULL);
    }

    range->has_file_offset = true;
    if (st_match(in, "0x%x 0x%x 0x%x 0x%x", &range->start, &range->end, &size,
                 &range->file_offset)) {
        take_permissions(in);
        return range->end - range->start == size;
    }
    return false;
}

bool st_parse_map_row(struct st_slice line, struct st_map_row *row)
{
    *row = (struct st_map_row){0};
    struct st_mapped_range *range = &row->range;
    for (st_scan_blanks(&line); line.length > 0; st_scan_word(&line), st_scan_blanks(&line)) {
        struct st_slice left = line;
        if (st_is_hex_digit(line.text[0]) && take_row(&left, range) && range->start < range->end &&
            range->start % SMALLEST_PAGE == 0 && range->end > SMALLEST_PAGE) {
            row->path = st_slice_trim(left);
            st_match_last(&row->path, "(deleted)", "");
            return true;
        }
    }
    return false;
}

void st_parsed_crash_add_range(struct st_parsed_crash *evidence, const struct st_map_row *row)
{
    if (row->path.length > 0) {
        struct st_mapped_range range = row->range;
        range.image = st_parsed_crash_file_at(evidence, row->path);
        evidence->crash.failed = evidence->crash.failed || !st_vec_push(&evidence->ranges, range);
    }
}
