#include "tools/trace/logs/repeats.h"

#define MOST_BYTES (32 * ST_MIB)
#define MOST_LINE_EVENTS 512
#define LONGEST_LINE 1024

ST_INLINE bool starts_with(const struct st_repeats *repeats, struct st_slice text, uint32_t number)
{
    const struct st_known_line *line = &repeats->lines.items[number];
    return line->length <= text.length &&
           memcmp(text.text, repeats->text.items + line->text_at, line->length) == 0;
}

static void follow_with(struct st_known_line *line, uint32_t number)
{
    line->next[1] = line->next[0];
    line->next[0] = number;
}

/* The line that the text starts with, when it is not the one that came next last time; or 0. */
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
        number = (uint32_t)st_map_get(&repeats->by_hash, st_hash(text));
        if (!starts_with(repeats, text, number)) {
            return 0;
        }
    }
    follow_with(previous, number);
    return number;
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
        uint32_t left = line->event_count;
        do {
            *out++ = *from++;
        } while (--left > 0);
        text.text += line->length;
        text.length -= line->length;
    }
    repeats->last = (uint32_t)(line - lines);
    events->list.count = (size_t)(out - events->list.items);
    st_lines_skip(input, all.length - text.length, count);
}

void st_repeats_add(struct st_repeats *repeats, struct st_slice line,
                    const struct st_log_event *events, size_t count)
{
    if (repeats->text.count + repeats->events.count * sizeof *events > MOST_BYTES) {
        st_repeats_forget(repeats);
    }
    if (line.length > LONGEST_LINE || count == 0 || count > MOST_LINE_EVENTS) {
        return;
    }
    if (repeats->lines.count == 0) {
        st_vec_add(&repeats->lines, (struct st_known_line){.length = UINT32_MAX});
    }

    /* A known line comes here too, if it lay across two reads. */
    uint64_t hash = st_hash(line);
    uint32_t number = (uint32_t)st_map_get(&repeats->by_hash, hash);
    if (!starts_with(repeats, line, number)) {
        number = (uint32_t)repeats->lines.count;
        struct st_known_line known = {
            .text_at = (uint32_t)repeats->text.count,
            .length = (uint32_t)line.length,
            .first_event = (uint32_t)repeats->events.count,
            .event_count = (uint32_t)count,
        };
        st_vec_add(&repeats->lines, known);
        st_must(st_map_put(&repeats->by_hash, hash, number));
        st_must(st_vec_append(&repeats->events, events, count));
        st_must(st_vec_append(&repeats->text, (const uint8_t *)line.text, line.length));
    }
    follow_with(&repeats->lines.items[repeats->last], number);
    repeats->last = number;
}

void st_repeats_forget(struct st_repeats *repeats)
{
    repeats->lines.count = repeats->text.count = repeats->events.count = repeats->last = 0;
    st_map_free(&repeats->by_hash);
}

void st_repeats_free(struct st_repeats *repeats)
{
    st_vec_free(&repeats->lines);
    st_vec_free(&repeats->events);
    st_vec_free(&repeats->text);
    st_map_free(&repeats->by_hash);
}
