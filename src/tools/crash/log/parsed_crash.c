#include "tools/crash/log/parsed_crash.h"

#include <ctype.h>

#include "tools/crash/file_names.h"
#include "tools/crash/log/pattern.h"

#define SMALLEST_PAGE 0x1000
#define LEAST_DISTANCE_TO_CLONE (256 * ST_KIB)
#define TRAMPOLINE_ALIGNMENT 16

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
    st_vmas_free(&parsed->vmas);
    st_dict_free(&parsed->files_by_name);
}

void st_parsed_crash_forget_results(struct st_parsed_crash *parsed)
{
    parsed->resolved = 0;
    ST_VEC_EACH (file, &parsed->files) {
        (*file)->last_frame = 0;
        (*file)->validated_count = 0;
    }
}

static const struct st_text *lower_case_text(struct st_parsed_crash *parsed,
                                             struct st_slice content)
{
    struct st_text *text = (struct st_text *)st_parsed_crash_text(parsed, content);
    for (size_t i = 0; i < content.length; i++) {
        text->chars[i] = (char)tolower((unsigned char)text->chars[i]);
    }
    return text;
}

struct st_crash_file *st_parsed_crash_file(struct st_parsed_crash *parsed, struct st_slice path,
                                           struct st_slice build_id, uint64_t archive_offset)
{
    struct st_key key = ST_KEY(path, build_id, st_key_of(archive_offset));
    struct st_crash_file *file = st_dict_get_pointer(&parsed->files_by_name, key);
    if (!file) {
        file = st_must(st_arena_new(&parsed->crash.arena, struct st_crash_file, 1));
        file->path = st_parsed_crash_text(parsed, path);
        file->build_id = build_id.length ? lower_case_text(parsed, build_id) : NULL;
        file->archive_offset = archive_offset;
        st_vec_add(&parsed->files, file);
        st_must(st_dict_put(&parsed->files_by_name, key, (uintptr_t)file));
    }
    return file;
}

struct st_crash_file *st_parsed_crash_known_file(const struct st_parsed_crash *parsed,
                                                 struct st_slice path)
{
    uint64_t archive_offset = 0;
    return st_dict_get_pointer(&parsed->files_by_name,
                               ST_KEY(path, (struct st_slice){0}, st_key_of(archive_offset)));
}

struct st_crash_frame *st_parsed_crash_add_frame(struct st_parsed_crash *parsed, uint64_t address,
                                                 const struct st_raw_frame *raw)
{
    struct st_crash *crash = &parsed->crash;
    if (crash->threads.count == 0) {
        st_crash_add_thread(crash)->crashed = true;
    }

    st_vec_add(&parsed->raw_frames, *raw);
    struct st_crash_frame *frame = st_crash_add_frame(crash);
    frame->address = address;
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
        struct st_logged_mapping *mapping =
            st_must(st_arena_copy(&parsed->crash.arena, &row->mapping, sizeof *mapping));
        mapping->file = st_parsed_crash_file_at(parsed, row->path);
        struct st_vma vma = {.start = mapping->start, .end = mapping->end, .owner = mapping};
        st_must(st_vmas_append(&parsed->vmas, &vma));
    }
}

/* A frame, by the number of frames that follow it. */
struct outer_frame {
    const char *function;
    bool is_in_libc;
    uint64_t address;
};

static struct outer_frame frame_from_end(const struct st_parsed_crash *parsed, size_t distance)
{
    if (distance >= st_vec_last(&parsed->crash.threads)->frame_count) {
        return (struct outer_frame){0};
    }
    size_t index = parsed->raw_frames.count - 1 - distance;
    const struct st_crash_frame *frame = &parsed->crash.frames.items[index];
    const struct st_raw_frame *raw = &parsed->raw_frames.items[index];
    return (struct outer_frame){
        .function = raw->symbol ? raw->symbol->chars : frame->result.frame.function,
        .is_in_libc = raw->file && st_is_libc(raw->file->path),
        .address = frame->address,
    };
}

/*
 * Since 2.34, glibc exports neither start_thread nor clone3, which lies far beyond it. The only
 * other such pair is a signal's return, which is aligned or not in libc on 64-bit machines.
 */
static bool is_unnamed_clone(const struct st_parsed_crash *parsed, struct outer_frame last,
                             struct outer_frame callee)
{
    return callee.address > UINT32_MAX && callee.address % TRAMPOLINE_ALIGNMENT != 0 &&
           last.address > callee.address + LEAST_DISTANCE_TO_CLONE && !last.function &&
           !callee.function && last.is_in_libc && callee.is_in_libc &&
           !frame_from_end(parsed, 2).is_in_libc;
}

bool st_reaches_thread_root(const struct st_parsed_crash *parsed)
{
    static const char *const roots[] = {
        "_start",       "__start_thread",   "__libc_init",
        "__clone",      "__clone3",         "clone3",
        "thread_start", "ret_from_fork",    "entry_SYSCALL_64*",
        "el0t_64_sync", "ret_fast_syscall", NULL,
    };
    static const char *const before_roots[] = {"__libc_start_main*", NULL};
    static const char *const in_libc[] = {"clone", NULL};
    if (parsed->crash.threads.count == 0) {
        return false;
    }

    struct outer_frame last = frame_from_end(parsed, 0);
    struct outer_frame callee = frame_from_end(parsed, 1);
    return st_is_listed(last.function, roots) || st_is_listed(callee.function, before_roots) ||
           (st_is_listed(last.function, in_libc) && last.is_in_libc) ||
           is_unnamed_clone(parsed, last, callee);
}
