#include "columns.h"

#include "base/map.h"
#include "module/reason.h"

#define RESULTS_AT_ONCE 256

/* In the order of the Python class. Each has 32 bits. */
enum column {
    MODULE,
    BUILD_ID,
    SYMBOL,
    REASON,
    FUNCTION, /* from here on they have a row for each address, and then one for each caller */
    FILE_NAME,
    LINE,
    COLUMN,
    CALLER,
    COLUMNS,
};

struct st_python_columns {
    st_u32s numbers[COLUMNS];
    st_u64s offsets;
    ST_VEC(const char *) strings; /* the first is none */
    struct st_map places;         /* of the strings and the callers, by their addresses */
    bool out_of_memory;
};

static uint32_t place_string(struct st_python_columns *self, const char *text)
{
    uint64_t place = text ? st_map_get(&self->places, (uintptr_t)text) : 0;
    if (text && !place) {
        place = self->strings.count;
        self->out_of_memory |= !st_vec_push(&self->strings, text) ||
                               !st_map_put(&self->places, (uintptr_t)text, place);
    }
    return (uint32_t)place;
}

static size_t add_row(struct st_python_columns *self)
{
    size_t row = self->numbers[CALLER].count;
    for (enum column column = FUNCTION; column < COLUMNS; column++) {
        self->out_of_memory |= row == UINT32_MAX || !st_vec_push(&self->numbers[column], 0);
    }
    return row;
}

/* Fills a row, and adds those of its callers that have none yet. */
static void put_frames(struct st_python_columns *self, size_t row,
                       const struct symtrail_frame *frame)
{
    while (!self->out_of_memory) {
        self->numbers[FUNCTION].items[row] = place_string(self, frame->function);
        self->numbers[FILE_NAME].items[row] = place_string(self, frame->file);
        self->numbers[LINE].items[row] = frame->line;
        self->numbers[COLUMN].items[row] = frame->column;

        frame = frame->caller;
        size_t caller = frame ? st_map_get(&self->places, (uintptr_t)frame) : 0;
        bool is_new = frame && !caller;
        caller = is_new ? add_row(self) : caller;
        self->numbers[CALLER].items[row] = (uint32_t)caller;
        if (!is_new) {
            return;
        }
        self->out_of_memory |= !st_map_put(&self->places, (uintptr_t)frame, caller);
        row = caller;
    }
}

static void put_result(struct st_python_columns *self, size_t row,
                       const struct symtrail_result *result)
{
    const char *reason = result->reason ? st_reason_key(result->reason) : NULL;
    self->numbers[MODULE].items[row] = place_string(self, result->module);
    self->numbers[BUILD_ID].items[row] = place_string(self, result->build_id);
    self->numbers[SYMBOL].items[row] = place_string(self, result->symbol);
    self->numbers[REASON].items[row] = place_string(self, reason);
    self->offsets.items[row] = result->offset;
    put_frames(self, row, &result->frame);
}

int st_python_columns_fill(const struct st_lookup_batch *batch, struct st_python_columns **out)
{
    int status = st_batch_prepare(batch);
    struct st_python_columns *self = *out = calloc(1, sizeof *self);
    bool ok =
        self && st_vec_push(&self->strings, NULL) && st_vec_resize(&self->offsets, batch->count);
    for (enum column column = 0; column < COLUMNS; column++) {
        ok = ok && st_vec_resize(&self->numbers[column], batch->count);
    }

    for (size_t first = 0; ok && first < batch->count; first += RESULTS_AT_ONCE) {
        struct symtrail_result results[RESULTS_AT_ONCE];
        size_t count = st_min(batch->count - first, RESULTS_AT_ONCE);
        status = st_batch_answer(batch, first, count, results) ?: status;
        for (size_t i = 0; i < count; i++) {
            put_result(self, first + i, &results[i]);
        }
        ok = !self->out_of_memory;
    }
    return ok ? status : -ENOMEM;
}

static PyObject *string_list(const struct st_python_columns *self)
{
    PyObject *list = PyList_New((Py_ssize_t)self->strings.count);
    for (size_t i = 0; list && i < self->strings.count; i++) {
        PyObject *text = i ? PyUnicode_DecodeFSDefault(self->strings.items[i]) : Py_NewRef(Py_None);
        if (!text || PyList_SetItem(list, (Py_ssize_t)i, text) != 0) {
            Py_CLEAR(list);
        }
    }
    return list;
}

static PyObject *bytes_of(const void *items, size_t size)
{
    return PyBytes_FromStringAndSize(items, (Py_ssize_t)size);
}

static void set_part(PyObject **tuple, size_t index, PyObject *part)
{
    if (!part || PyTuple_SetItem(*tuple, (Py_ssize_t)index, part) != 0) {
        Py_CLEAR(*tuple);
    }
}

/* Each column is freed as soon as it is copied. */
PyObject *st_python_columns_take(struct st_python_columns *columns)
{
    PyObject *tuple = PyTuple_New(2 + COLUMNS);
    st_map_free(&columns->places);
    if (tuple) {
        set_part(&tuple, 1,
                 bytes_of(columns->offsets.items, columns->offsets.count * sizeof(uint64_t)));
        st_vec_free(&columns->offsets);
    }
    for (enum column column = 0; tuple && column < COLUMNS; column++) {
        st_u32s *numbers = &columns->numbers[column];
        set_part(&tuple, 2 + column, bytes_of(numbers->items, numbers->count * sizeof(uint32_t)));
        st_vec_free(numbers);
    }
    if (tuple) {
        set_part(&tuple, 0, string_list(columns));
    }
    return tuple;
}

void st_python_columns_free(struct st_python_columns *columns)
{
    if (columns) {
        for (enum column column = 0; column < COLUMNS; column++) {
            st_vec_free(&columns->numbers[column]);
        }
        st_vec_free(&columns->offsets);
        st_vec_free(&columns->strings);
        st_map_free(&columns->places);
        free(columns);
    }
}
