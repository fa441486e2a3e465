#include "tools/trace/logs/repeats.h"

#include "base/scan.h"

#define MOST_BYTES (32 * ST_MIB)
#define MOST_LINE_EVENTS 512
#define LONGEST_LINE 1024

/* In a known line, these bytes stand for a class of characters. */
enum {
    ANY_HEX_DIGIT,
    ANY_DECIMAL_DIGIT,
    ANY_BYTE, /* it pads the line to whole vectors */
};

typedef uint8_t byte_vector __attribute__((vector_size(16), aligned(1), may_alias));
typedef uint64_t word_vector __attribute__((vector_size(16)));

ST_INLINE bool fits_pattern(const char *text, const uint8_t *pattern, size_t length)
{
    word_vector fits = {UINT64_MAX, UINT64_MAX};
    for (size_t at = 0; at < length; at += sizeof(byte_vector)) {
        byte_vector has = *(const byte_vector *)(text + at);
        byte_vector wanted = *(const byte_vector *)(pattern + at);
        fits &= (word_vector)(((has == wanted) & (wanted > ANY_BYTE)) | (wanted == ANY_BYTE) |
                              ((has - '0' <= 9) & (wanted <= ANY_DECIMAL_DIGIT)) |
                              (((has | 0x20) - 'a' <= 5) & (wanted == ANY_HEX_DIGIT)));
    }
    return (fits[0] & fits[1]) == UINT64_MAX;
}

ST_INLINE bool starts_with(const struct st_repeats *repeats, struct st_slice text, uint32_t number)
{
    const struct st_known_line *line = &repeats->lines.items[number];
    const uint8_t *known = repeats->text.items + line->text_at;
    if (line->length > text.length || line->context != repeats->context) {
        return false;
    }
    return line->has_values ? fits_pattern(text.text, known, line->length)
                            : memcmp(text.text, known, line->length) == 0;
}

static void follow_with(struct st_known_line *line, uint32_t number)
{
    line->next[1] = line->next[0];
    line->next[0] = number;
}

static uint64_t key_of(const struct st_repeats *repeats, struct st_slice line)
{
    return st_hash(line) + repeats->context;
}

/*
 * The line that the text starts with, when it is not the one that came next last time; or 0. Only
 * the parser can tell where a line's values are, so the hash finds no line that has some.
 */
static ST_NOINLINE uint32_t find(struct st_repeats *repeats, struct st_known_line *previous,
                                 struct st_slice text)
{
    uint32_t number = previous->next[1];
    if (!starts_with(repeats, text, number)) {
        const char *end = memchr(text.text, '\n', st_min(text.length, LONGEST_LINE));
        if (!end) {
            return 0;
        }
        text.length = (size_t)(end + 1 - text.text);
        number = (uint32_t)st_map_get(&repeats->by_hash, key_of(repeats, text));
        if (!starts_with(repeats, text, number)) {
            return 0;
        }
    }
    follow_with(previous, number);
    return number;
}

/* One to eight digits, which are known to be such. */
ST_INLINE uint64_t convert_word(const char *digits, unsigned count, uint64_t base)
{
    uint64_t text = st_load64(digits, false) << 8 * (8 - count);
    uint64_t number = (text & ST_EACH_BYTE(0x0f)) + (text >> 6 & ST_EACH_BYTE(1)) * 9;
    number = (number * base + (number >> 8)) & 0x00ff00ff00ff00ffULL;
    number = (number * (base * base) + (number >> 16)) & 0x0000ffff0000ffffULL;
    return (uint32_t)(number * (base * base * base * base) + (number >> 32));
}

ST_INLINE uint64_t convert(const char *line, struct st_line_value value)
{
    const char *digits = line + value.at;
    if (value.digits <= 8) {
        return convert_word(digits, value.digits, value.base);
    }
    unsigned high = value.digits - 8U;
    return convert_word(digits, high, value.base) * (value.base == 10 ? 100000000 : 1ULL << 32) +
           convert_word(digits + high, 8, value.base);
}

void st_repeats_replay(struct st_repeats *repeats, struct st_lines *input,
                       struct st_log_events *events, size_t most)
{
    if (repeats->lines.count == 0) {
        return;
    }
    st_must(st_vec_reserve(&events->list, most + MOST_LINE_EVENTS));

    struct st_slice all = st_lines_peek(input);
    struct st_slice text = all;
    struct st_known_line *lines = repeats->lines.items;
    struct st_known_line *line = &lines[repeats->last];
    const struct st_log_event *first_held = events->list.items + events->at;
    struct st_log_event *out = events->list.items + events->list.count;
    const struct st_log_event *end = out + most;
    size_t count = 0;
    for (; out < end; count++) {
        uint32_t number = line->next[0];
        if (!starts_with(repeats, text, number) && !(number = find(repeats, line, text))) {
            break;
        }
        line = &lines[number];
        const struct st_log_event *from = repeats->events.items + line->first_event;
        out -= (from->flags & ST_LOG_COMPLETES) && out > first_held &&
               st_log_completes(events, from, out - 1);

        struct st_log_event *own = out;
        uint32_t left = line->event_count;
        do {
            *out++ = *from++;
        } while (--left > 0);
        for (uint32_t i = 0; i < line->value_count; i++) {
            struct st_line_value value = repeats->values.items[line->first_value + i];
            own[value.event].value = convert(text.text, value);
        }
        text.text += line->length;
        text.length -= line->length;
    }
    repeats->last = (uint32_t)(line - lines);
    events->list.count = (size_t)(out - events->list.items);
    st_lines_skip(input, all.length - text.length, count);
}

/* Generated tests run most of their code once, and learning that would only cost time. */
static bool is_new_pc(struct st_repeats *repeats, uint64_t pc)
{
    uint8_t *seen = &repeats->seen_pcs[pc / 2 % ST_COUNT(repeats->seen_pcs)];
    uint8_t before = *seen;
    *seen = (uint8_t)(pc / 2 / ST_COUNT(repeats->seen_pcs) | 0x80);
    return *seen != before;
}

/* Writes the line's pattern after the known text. False if the line has a byte of a class. */
static bool draft_pattern(struct st_repeats *repeats, const struct st_parsed_line *line)
{
    st_must(st_vec_reserve(&repeats->text, line->text.length + sizeof(byte_vector)));
    uint8_t *pattern = repeats->text.items + repeats->text.count;
    memset(mempcpy(pattern, line->text.text, line->text.length), ANY_BYTE, sizeof(byte_vector));
    if (!fits_pattern(line->text.text, pattern, line->text.length) ||
        memchr(pattern, ANY_BYTE, line->text.length)) {
        return false;
    }

    for (size_t i = 0; i < line->value_count; i++) {
        struct st_line_value value = line->values[i];
        memset(pattern + value.at, value.base == 10 ? ANY_DECIMAL_DIGIT : ANY_HEX_DIGIT,
               value.digits);
    }
    return true;
}

static uint32_t keep_draft(struct st_repeats *repeats, const struct st_parsed_line *line)
{
    struct st_known_line known = {
        .text_at = (uint32_t)repeats->text.count,
        .first_event = (uint32_t)repeats->events.count,
        .first_value = (uint32_t)repeats->values.count,
        .context = repeats->context,
        .length = (uint16_t)line->text.length,
        .event_count = (uint16_t)line->event_count,
        .has_values = line->value_count > 0,
    };
    for (size_t i = 0; i < line->value_count; i++) {
        if (line->values[i].event != ST_NO_EVENT) {
            st_vec_add(&repeats->values, line->values[i]);
            known.value_count++;
        }
    }
    repeats->text.count += st_align_up(line->text.length, sizeof(byte_vector));
    st_must(st_vec_append(&repeats->events, line->events, line->event_count));
    st_vec_add(&repeats->lines, known);
    return (uint32_t)repeats->lines.count - 1;
}

void st_repeats_add(struct st_repeats *repeats, const struct st_parsed_line *line)
{
    if (repeats->text.count + repeats->events.count * sizeof *line->events > MOST_BYTES) {
        st_repeats_forget(repeats);
    }
    if (line->text.length > LONGEST_LINE || line->event_count == 0 ||
        line->event_count > MOST_LINE_EVENTS || is_new_pc(repeats, line->events->value) ||
        !draft_pattern(repeats, line)) {
        return;
    }
    if (repeats->lines.count == 0) {
        st_vec_add(&repeats->lines, (struct st_known_line){.context = UINT32_MAX});
    }

    /* A known line comes here too, if it lay across two reads or has values. */
    const char *pattern = (const char *)repeats->text.items + repeats->text.count;
    uint64_t key = key_of(repeats, (struct st_slice){pattern, line->text.length});
    uint32_t number = (uint32_t)st_map_get(&repeats->by_hash, key);
    if (!starts_with(repeats, line->text, number)) {
        number = keep_draft(repeats, line);
        st_must(st_map_put(&repeats->by_hash, key, number));
    }
    follow_with(&repeats->lines.items[repeats->last], number);
    repeats->last = number;
}

void st_repeats_forget(struct st_repeats *repeats)
{
    repeats->lines.count = repeats->text.count = repeats->last = 0;
    repeats->events.count = repeats->values.count = 0;
    st_map_free(&repeats->by_hash);
}

void st_repeats_free(struct st_repeats *repeats)
{
    st_vec_free(&repeats->lines);
    st_vec_free(&repeats->events);
    st_vec_free(&repeats->values);
    st_vec_free(&repeats->text);
    st_map_free(&repeats->by_hash);
}
