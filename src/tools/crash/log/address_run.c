#include "tools/crash/log/address_run.h"

#include "tools/crash/log/pattern.h"
#include "tools/crash/resolve/bare_frames.h"

#define LOWEST_CODE 0x100
#define MOST_COLUMNS 4
#define MOST_IN_LINE 1024
#define FEWEST_FRAMES 3
#define POINTER_ALIGNMENT 8
#define SHAPE_FACTOR 257

ST_INLINE bool is_word_character(char character)
{
    return (unsigned)((character | ' ') - 'a') < 26 || (unsigned)(character - '0') < 10 ||
           character == '_';
}

/* Without 0x, a number must have the width of a pointer, and not be any id or time. */
static bool is_address(struct st_slice word, int previous, uint64_t *value)
{
    bool has_mark = word.text[0] == '0' && (word.text[1] | ' ') == 'x';
    bool has_width = word.length == 16 ||
                     ((word.length == 8 || word.length == 12) && !strchr("\"-/.", previous));
    struct st_slice left = word;
    if (!(has_mark || has_width) || !st_scan_hex(&left, value) || left.length > 0) {
        return false;
    }
    uint64_t top = *value >> 48;
    return *value >= LOWEST_CODE && *value != UINT64_MAX && (top == 0 || top >= 0xff00) &&
           (has_mark || word.length != 12 || *value >> 44 >= 5);
}

/* Takes the text up to the end of the next address, and returns where that begins; or NULL. */
static const char *take_address(struct st_slice *line, uint64_t *value)
{
    if (line->length == 0) {
        return NULL;
    }

    const char *end = line->text + line->length;
    for (const char *at = line->text; at < end; at++) {
        at += at > line->text && at[-1] == '\\' && (*at == 'n' || *at == 't'); /* JSON's escapes */
        const char *start = at;
        while (at < end && is_word_character(*at)) {
            at++;
        }
        if (at - start >= (ptrdiff_t)strlen("0x100") && st_is_hex_digit(*start) &&
            is_address((struct st_slice){start, (size_t)(at - start)},
                       start > line->text ? start[-1] : ' ', value)) {
            *line = st_slice_from(*line, at);
            return start;
        }
    }
    return NULL;
}

bool st_has_address(struct st_slice line)
{
    uint64_t value;
    return take_address(&line, &value);
}

bool st_has_lone_address(struct st_slice line)
{
    uint64_t value;
    const char *first = line.text;
    const char *start = take_address(&line, &value);
    return start && (start == first || start[-1] != '+') && !take_address(&line, &value);
}

static uint64_t shape_of(struct st_slice text)
{
    uint64_t shape = 0;
    struct st_slice first = st_scan_word(&text);
    for (size_t i = 0; i < first.length; i++) {
        shape =
            st_is_hex_digit(first.text[i]) ? shape : shape * SHAPE_FACTOR + (uint8_t)first.text[i];
    }
    while (st_scan_word(&text).length > 0) {
        shape++;
    }
    return shape;
}

static void add_addresses(struct st_address_run *run, struct st_slice line, size_t first)
{
    struct st_slice left = line;
    struct st_run_address found = {0};
    const char *previous_end = line.text;
    for (const char *start;
         run->addresses.count - first < MOST_IN_LINE && (start = take_address(&left, &found.value));
         previous_end = left.text) {
        struct st_slice before = {previous_end, (size_t)(start - previous_end)};
        struct st_slice path = {0};
        if (st_match_last(&before, "+", "")) {
            path = st_last_word(before);
            if (!st_slice_starts(path, "/")) {
                continue; /* an offset in a function */
            }
        }

        found.shape = shape_of(path.length ? st_slice_before(before, path.text) : before);
        found.path_start = run->text.bytes.count;
        found.path_length = path.length;
        if (path.text) {
            st_put_bytes(&run->text, path.text, path.length);
        }
        st_vec_add(&run->addresses, found);
    }
}

/* Some layouts give a frame's source line under it. */
static bool may_be_amid_frames(struct st_slice shown, struct st_slice plain)
{
    struct st_slice place = st_last_word(plain);
    return shown.length == 0 || (st_match_last(&place, ":", "%d", NULL) && st_find(place, "."));
}

bool st_address_run_add(struct st_address_run *run, struct st_slice shown, struct st_slice plain,
                        uint64_t number)
{
    size_t first = run->addresses.count;
    add_addresses(run, plain, first);
    if (run->addresses.count == first &&
        !(run->lines.count > 0 && may_be_amid_frames(shown, plain))) {
        return false;
    }

    st_vec_add(&run->lines, (struct st_run_line){
                                .start = run->text.bytes.count,
                                .length = shown.length,
                                .number = number,
                                .first_address = first,
                                .address_count = run->addresses.count - first,
                            });
    st_put_bytes(&run->text, shown.text, shown.length);
    st_must(!run->text.failed);
    return true;
}

/* Addresses of the run, by their indexes, that may be one stack. */
struct run_trial {
    struct st_address_run *run;
    struct st_libraries *libraries;
    ST_VEC(struct trial_frame {
        struct st_run_line *line;
        size_t index;
    })
    frames;
};

static const struct st_run_address *address_at(const struct run_trial *trial, size_t position)
{
    return &trial->run->addresses.items[trial->frames.items[position].index];
}

static bool is_placed(const st_file_placements *placements, const struct st_run_address *address)
{
    bool found = false;
    ST_VEC_EACH (placement, placements) {
        found |= !address->path_length && st_placement_covers(placement, address->value);
    }
    return found;
}

/* A title may have an address as well. So a line at either end must look like a proven frame's. */
static void mark_frames(const struct run_trial *trial, const st_file_placements *placements)
{
    size_t first = 0;
    size_t last = trial->frames.count - 1;
    while (!is_placed(placements, address_at(trial, first))) {
        first++;
    }
    while (!is_placed(placements, address_at(trial, last))) {
        last--;
    }

    bool is_list = trial->frames.items[first].line == trial->frames.items[last].line;
    uint64_t shapes[] = {address_at(trial, first)->shape, address_at(trial, last)->shape};
    while (first > 0 && (is_list || address_at(trial, first - 1)->shape == shapes[0])) {
        first--;
    }
    while (last + 1 < trial->frames.count &&
           (is_list || address_at(trial, last + 1)->shape == shapes[1])) {
        last++;
    }

    trial->frames.items[first].line->is_top = true;
    for (size_t i = first; i <= last; i++) {
        struct st_run_line *line = trial->frames.items[i].line;
        line->first_frame = line->frame_count++ ? line->first_frame : trial->frames.items[i].index;
    }
}

static void try_frames(struct run_trial *trial)
{
    struct st_bare_stack stack;
    size_t unaligned = 0;
    stack.count = st_min(trial->frames.count, ST_MOST_WEIGHED);
    stack.is_one_file = false;
    stack.may_be_moved = true;
    stack.program_id = NULL;
    for (size_t i = 0; i < stack.count; i++) {
        const struct st_run_address *address = address_at(trial, i);
        stack.frames[i] = (struct st_bare_frame){
            .address = address->value, .is_elsewhere = address->path_length > 0, .is_top = i == 0};
        unaligned += address->value % POINTER_ALIGNMENT != 0 &&
                     (i == 0 || address->value != stack.frames[i - 1].address);
    }

    ST_AUTO_FREE st_file_placements placements = {0};
    if (stack.count >= FEWEST_FRAMES && st_is_stack(trial->libraries, &stack, &placements)) {
        mark_frames(trial, &placements);
    } else if (unaligned >= FEWEST_FRAMES && !trial->run->unproven_line) {
        trial->run->unproven_line = trial->frames.items[0].line->number;
    }
    trial->frames.count = 0;
}

static void try_column(struct run_trial *trial, size_t column)
{
    ST_VEC_EACH (line, &trial->run->lines) {
        if (line->address_count > column && line->frame_count == 0) {
            st_vec_add(&trial->frames, (struct trial_frame){line, line->first_address + column});
        } else if (line->address_count > 0) {
            try_frames(trial);
        }
    }
    try_frames(trial);
}

void st_address_run_read(struct st_address_run *run, struct st_libraries *libraries)
{
    struct run_trial trial = {run, libraries};
    if (run->addresses.count < FEWEST_FRAMES) {
        return;
    }

    ST_VEC_EACH (line, &run->lines) {
        for (size_t i = 0; line->address_count >= FEWEST_FRAMES && i < line->address_count; i++) {
            st_vec_add(&trial.frames, (struct trial_frame){line, line->first_address + i});
        }
        try_frames(&trial);
    }
    for (size_t column = 0; column < MOST_COLUMNS; column++) {
        try_column(&trial, column);
    }
    st_vec_free(&trial.frames);
}

void st_address_run_add_frames(const struct st_address_run *run, const struct st_run_line *line,
                               struct st_parsed_crash *parsed)
{
    for (size_t i = line->first_frame; i < line->first_frame + line->frame_count; i++) {
        const struct st_run_address *address = &run->addresses.items[i];
        struct st_raw_frame raw = {.kind = ST_RAW_BARE, .is_return = true};
        if (address->path_length > 0) {
            struct st_slice path = {run->text.bytes.items + address->path_start,
                                    address->path_length};
            raw.kind = ST_RAW_FILE;
            raw.file = st_parsed_crash_file_at(parsed, path);
            raw.offset = address->value;
        }
        st_parsed_crash_add_frame(parsed, address->value, &raw);
    }
}

void st_address_run_clear(struct st_address_run *run)
{
    st_buffer_clear(&run->text);
    run->lines.count = 0;
    run->addresses.count = 0;
}

void st_address_run_free(struct st_address_run *run)
{
    st_buffer_free(&run->text);
    st_vec_free(&run->lines);
    st_vec_free(&run->addresses);
}
