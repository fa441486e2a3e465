#include "columns.h"

#include "base/map.h"
#include "module/reason.h"

#define RESULTS_AT_ONCE 256

/* In the order of the Python class. All but the first have 32 bits. */
enum column {
    OFFSET,
    MODULE, /* these three get just one row if all are the same */
    BUILD_ID,
    REASON,
    SYMBOL,
    FUNCTION, /* from here on they have a row for each address, and then one for each caller */
    FILE_NAME,
    LINE,
    COLUMN,
    CALLER,
    COLUMNS,
};

/* The arrays are filled in place, without the GIL, so their further rows have to wait. */
struct st_python_columns {
    size_t count;
    PyObject *arrays[COLUMNS];
    void *rows[COLUMNS]; /* their bytes */
    st_u32s caller_rows[COLUMNS];
    bool varies[SYMBOL];
    ST_VEC(const char *) strings; /* the first is none */
    struct st_map places;         /* of the strings and the callers, by their addresses */
    bool out_of_memory;
};

struct st_python_columns *st_python_columns_new(size_t count)
{
    struct st_python_columns *self = calloc(1, sizeof *self);
    if (!self) {
        PyErr_NoMemory();
        return NULL;
    }
    self->count = count;
    for (enum column column = 0; column < COLUMNS; column++) {
        size_t size = count * (column == OFFSET ? sizeof(uint64_t) : sizeof(uint32_t));
        self->arrays[column] = PyByteArray_FromStringAndSize(NULL, (Py_ssize_t)size);
        if (!self->arrays[column]) {
            st_python_columns_free(self);
            return NULL;
        }
        self->rows[column] = PyByteArray_AsString(self->arrays[column]);
    }
    return self;
}

static uint32_t *cell(struct st_python_columns *self, enum column column, size_t row)
{
    return row < self->count ? (uint32_t *)self->rows[column] + row
                             : &self->caller_rows[column].items[row - self->count];
}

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
    size_t row = self->count + self->caller_rows[CALLER].count;
    for (enum column column = FUNCTION; column < COLUMNS; column++) {
        self->out_of_memory |= row >= UINT32_MAX || !st_vec_push(&self->caller_rows[column], 0);
    }
    return row;
}

/* Fills a row, and adds those of its callers that have none yet. */
static void put_frames(struct st_python_columns *self, size_t row,
                       const struct symtrail_frame *frame)
{
    while (!self->out_of_memory) {
        *cell(self, FUNCTION, row) = place_string(self, frame->function);
        *cell(self, FILE_NAME, row) = place_string(self, frame->file);
        *cell(self, LINE, row) = frame->line;
        *cell(self, COLUMN, row) = frame->column;

        frame = frame->caller;
        size_t caller = frame ? st_map_get(&self->places, (uintptr_t)frame) : 0;
        bool is_new = frame && !caller;
        caller = is_new ? add_row(self) : caller;
        *cell(self, CALLER, row) = (uint32_t)caller;
        if (!is_new) {
            return;
        }
        self->out_of_memory |= !st_map_put(&self->places, (uintptr_t)frame, caller);
        row = caller;
    }
}

/* Rows that are never written take no memory. */
static void put_often_same(struct st_python_columns *self, enum column column, size_t row,
                           const char *text)
{
    uint32_t *rows = self->rows[column];
    uint32_t place = place_string(self, text);
    if (row > 0 && !self->varies[column]) {
        if (place == rows[0]) {
            return;
        }
        self->varies[column] = true;
        for (size_t i = 1; i < row; i++) {
            rows[i] = rows[0];
        }
    }
    rows[row] = place;
}

static void put_result(struct st_python_columns *self, size_t row,
                       const struct symtrail_result *result)
{
    ((uint64_t *)self->rows[OFFSET])[row] = result->offset;
    put_often_same(self, MODULE, row, result->module);
    put_often_same(self, BUILD_ID, row, result->build_id);
    put_often_same(self, REASON, row, result->reason ? st_reason_key(result->reason) : NULL);
    *cell(self, SYMBOL, row) = place_string(self, result->symbol);
    put_frames(self, row, &result->frame);
}

int st_python_columns_fill(struct st_python_columns *self, const struct st_lookup_batch *batch)
{
    int status = st_batch_prepare(batch);
    self->out_of_memory = !st_vec_push(&self->strings, NULL);
    for (size_t first = 0; !self->out_of_memory && first < batch->count; first += RESULTS_AT_ONCE) {
        struct symtrail_result results[RESULTS_AT_ONCE];
        size_t count = st_min(batch->count - first, RESULTS_AT_ONCE);
        status = st_batch_answer(batch, first, count, results) ?: status;
        for (size_t i = 0; i < count; i++) {
            put_result(self, first + i, &results[i]);
        }
    }
    return self->out_of_memory ? -ENOMEM : status;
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

static PyObject *finished_array(const struct st_python_columns *self, enum column column)
{
    PyObject *array = self->arrays[column];
    const st_u32s *more = &self->caller_rows[column];
    bool is_one_row = column >= MODULE && column < SYMBOL && !self->varies[column];
    size_t count = is_one_row ? st_min(self->count, 1) : self->count + more->count;
    if (count != self->count &&
        PyByteArray_Resize(array, (Py_ssize_t)(count * sizeof(uint32_t))) != 0) {
        return NULL;
    }
    if (more->count > 0) {
        memcpy(PyByteArray_AsString(array) + self->count * sizeof(uint32_t), more->items,
               more->count * sizeof(uint32_t));
    }
    return Py_NewRef(array);
}

static void set_part(PyObject **tuple, size_t index, PyObject *part)
{
    if (!part || PyTuple_SetItem(*tuple, (Py_ssize_t)index, part) != 0) {
        Py_CLEAR(*tuple);
    }
}

PyObject *st_python_columns_take(struct st_python_columns *columns)
{
    PyObject *tuple = PyTuple_New(1 + COLUMNS);
    st_map_free(&columns->places);
    for (enum column column = 0; tuple && column < COLUMNS; column++) {
        set_part(&tuple, 1 + column, finished_array(columns, column));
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
            Py_XDECREF(columns->arrays[column]);
            st_vec_free(&columns->caller_rows[column]);
        }
        st_vec_free(&columns->strings);
        st_map_free(&columns->places);
        free(columns);
    }
}
