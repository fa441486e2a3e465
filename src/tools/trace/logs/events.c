#include "tools/trace/logs/events.h"

struct st_log_event *st_log_newest(struct st_log_events *events, uint32_t hart)
{
    struct st_log_event *list = events->list.items;
    size_t count = events->list.count;
    if (count > events->at && list[count - 1].hart == hart &&
        st_log_is_instruction(&list[count - 1])) {
        return &list[count - 1];
    }

    uint64_t first_held = events->dropped + events->at;
    for (size_t i = st_max(events->indexed, first_held) - events->dropped; i < count; i++) {
        if (st_log_is_instruction(&list[i])) {
            events->after_newest[list[i].hart] = events->dropped + i + 1;
        }
    }
    events->indexed = events->dropped + count;

    uint64_t after = events->after_newest[hart];
    return after > first_held ? &list[after - 1 - events->dropped] : NULL;
}

void st_log_move_back(struct st_log_events *events, size_t count)
{
    struct st_log_event moved = *st_vec_last(&events->list);
    size_t place = events->list.count - 1 - count;
    memmove(&events->list.items[place + 1], &events->list.items[place], count * sizeof moved);
    events->list.items[place] = moved;
    events->indexed = st_min(events->indexed, events->dropped + place);
}

void st_log_drop_taken(struct st_log_events *events)
{
    st_vec_drop_front(&events->list, events->at);
    events->dropped += events->at;
    events->at = 0;
}
