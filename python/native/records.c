#include "records.h"

#include "base/map.h"
#include "formats/elf/notes.h"
#include "module/reason.h"
#include "print/normalized.h"

static PyStructSequence_Field frame_fields[] = {{"function"}, {"file"}, {"line"}, {"column"}, {0}};
static PyStructSequence_Field result_fields[] = {
    {"address"}, {"module"}, {"build_id"}, {"symbol"}, {"offset"}, {"frames"}, {"reason"}, {0},
};
static PyStructSequence_Field normalized_fields[] = {
    {"address"},     {"module"},      {"build_id"}, {"symbol"},        {"offset"},
    {"file_offset"}, {"elf_address"}, {"reason"},   {"code_checksum"}, {0},
};

enum {
    FRAME,
    RESULT,
    NORMALIZED,
    TYPES,
};

static PyTypeObject *types[TYPES];

bool st_python_add_records(PyObject *module)
{
    static PyStructSequence_Desc descriptions[TYPES] = {
        {"symtrail.Frame", "One function of an inline chain.", frame_fields,
         ST_COUNT(frame_fields) - 1},
        {"symtrail.Result", "What is known of an address.", result_fields,
         ST_COUNT(result_fields) - 1},
        {"symtrail.Normalized", "An address that outlives its process.", normalized_fields,
         ST_COUNT(normalized_fields) - 2}, /* the checksum is only an attribute */
    };
    for (int i = 0; i < TYPES; i++) {
        types[i] = PyStructSequence_NewType(&descriptions[i]);
        if (!types[i] || PyModule_AddType(module, types[i]) != 0) {
            return false;
        }
    }
    return true;
}

PyObject *st_python_fail(int code, const char *message)
{
    if (code == ENOMEM) {
        return PyErr_NoMemory();
    }
    PyObject *arguments = Py_BuildValue("(iN)", code, PyUnicode_DecodeFSDefault(message));
    if (arguments) {
        PyErr_SetObject(PyExc_OSError, arguments);
        Py_DECREF(arguments);
    }
    return NULL;
}

/* `made` maps what a C pointer points at to its object, and owns a reference to that. */
static PyObject *keep(struct st_map *made, const void *key, PyObject *object)
{
    if (object && !st_map_put(made, (uintptr_t)key, (uintptr_t)object)) {
        Py_DECREF(object);
        return PyErr_NoMemory();
    }
    return Py_XNewRef(object);
}

static void release(struct st_map *made)
{
    for (size_t i = 0; made->entries && i <= made->mask; i++) {
        Py_XDECREF((PyObject *)(uintptr_t)made->entries[i].value);
    }
    st_map_free(made);
}

static PyObject *string(struct st_map *made, const char *text)
{
    PyObject *found = text ? st_map_get_pointer(made, (uintptr_t)text) : Py_None;
    return found ? Py_NewRef(found) : keep(made, text, PyUnicode_DecodeFSDefault(text));
}

static PyObject *reason(struct st_map *made, uint32_t value)
{
    return string(made, value == SYMTRAIL_COMPLETE ? NULL : st_reason_key(value));
}

/* Takes the references to the values, of which any may be NULL. */
static PyObject *record(int type, PyObject **values, size_t count)
{
    PyObject *object = PyStructSequence_New(types[type]);
    bool ok = object != NULL;
    for (size_t i = 0; i < count; i++) {
        ok = ok && values[i];
        if (object) {
            PyStructSequence_SetItem(object, (Py_ssize_t)i, values[i]);
        } else {
            Py_XDECREF(values[i]);
        }
    }
    if (!ok) {
        Py_CLEAR(object);
    }
    return object;
}

static PyObject *frame_object(struct st_map *made, const struct symtrail_frame *frame)
{
    PyObject *values[] = {
        string(made, frame->function),
        string(made, frame->file),
        PyLong_FromUnsignedLong(frame->line),
        PyLong_FromUnsignedLong(frame->column),
    };
    return record(FRAME, values, ST_COUNT(values));
}

static PyObject *frames(struct st_map *made, const struct symtrail_frame *first)
{
    Py_ssize_t count = first->function || first->file || first->caller;
    for (const struct symtrail_frame *frame = first->caller; frame; frame = frame->caller) {
        count++;
    }

    PyObject *tuple = PyTuple_New(count);
    const struct symtrail_frame *frame = first;
    for (Py_ssize_t i = 0; tuple && i < count; i++, frame = frame->caller) {
        PyObject *object = i ? Py_XNewRef((PyObject *)st_map_get_pointer(made, (uintptr_t)frame))
                             : frame_object(made, frame);
        object = object || i == 0 ? object : keep(made, frame, frame_object(made, frame));
        if (!object || PyTuple_SetItem(tuple, i, object) != 0) {
            Py_CLEAR(tuple);
        }
    }
    return tuple;
}

static void set_item(PyObject **list, size_t index, PyObject *item)
{
    if (!item || PyList_SetItem(*list, (Py_ssize_t)index, item) != 0) {
        Py_CLEAR(*list);
    }
}

PyObject *st_python_results(const uint64_t *addresses, const struct symtrail_result *results,
                            size_t count)
{
    struct st_map made = {0};
    PyObject *list = PyList_New((Py_ssize_t)count);
    int was_collecting = PyGC_Disable(); /* it would walk the new objects again and again */
    for (size_t i = 0; list && i < count; i++) {
        PyObject *values[] = {
            PyLong_FromUnsignedLongLong(addresses[i]),
            string(&made, results[i].module),
            string(&made, results[i].build_id),
            string(&made, results[i].symbol),
            PyLong_FromUnsignedLongLong(results[i].offset),
            frames(&made, &results[i].frame),
            reason(&made, results[i].reason),
        };
        set_item(&list, i, record(RESULT, values, ST_COUNT(values)));
    }
    if (was_collecting) {
        PyGC_Enable();
    }
    release(&made);
    return list;
}

PyObject *st_python_normalized(const uint64_t *addresses, const struct symtrail_normalized *records,
                               size_t count)
{
    struct st_map made = {0};
    PyObject *list = PyList_New((Py_ssize_t)count);
    for (size_t i = 0; list && i < count; i++) {
        PyObject *values[] = {
            PyLong_FromUnsignedLongLong(addresses[i]),
            string(&made, records[i].module),
            string(&made, records[i].build_id),
            string(&made, records[i].symbol),
            PyLong_FromUnsignedLongLong(records[i].offset),
            PyLong_FromUnsignedLongLong(records[i].file_offset),
            PyLong_FromUnsignedLongLong(records[i].elf_address),
            reason(&made, records[i].reason),
            PyLong_FromUnsignedLong(records[i].code_checksum),
        };
        set_item(&list, i, record(NORMALIZED, values, ST_COUNT(values)));
    }
    release(&made);
    return list;
}

/* For "O&": None, or a string as the file system has it. */
static int optional_bytes(PyObject *object, void *bytes)
{
    return object == Py_None ? 1 : PyUnicode_FSConverter(object, bytes);
}

static struct st_slice slice_of(PyObject *bytes)
{
    return bytes ? st_slice_of(PyBytes_AsString(bytes)) : (struct st_slice){0};
}

static int add_record(struct symtrail_source *source, const struct st_normalized_record *parsed)
{
    if (st_normalized_source_add(source, parsed)) {
        return 1;
    }
    PyErr_NoMemory();
    return -1;
}

/* A plain tuple has none. */
static uint32_t code_checksum_of(PyObject *item)
{
    PyObject *value = Py_TYPE(item) == types[NORMALIZED]
                          ? PyStructSequence_GetItem(item, ST_COUNT(normalized_fields) - 2)
                          : Py_None;
    return PyLong_Check(value) ? (uint32_t)PyLong_AsUnsignedLongMask(value) : 0;
}

static int add_tuple(struct symtrail_source *source, PyObject *item)
{
    unsigned long long numbers[4];
    PyObject *module = NULL;
    PyObject *symbol = NULL;
    const char *build_id;
    const char *why;
    if (!PyArg_ParseTuple(item, "KO&zO&KKKz:Normalized", &numbers[0], optional_bytes, &module,
                          &build_id, optional_bytes, &symbol, &numbers[1], &numbers[2], &numbers[3],
                          &why)) {
        return -1;
    }

    struct st_normalized_record parsed = {
        .address = numbers[0],
        .module = slice_of(module),
        .symbol = slice_of(symbol),
        .offset = numbers[1],
        .file_offset = numbers[2],
        .elf_addr = numbers[3],
        .code_checksum = code_checksum_of(item),
        .has_elf_addr = !why,
    };
    int added = -1;
    if ((build_id && !st_build_id_parse(&parsed.id, st_slice_of(build_id))) ||
        (why && !st_reason_by_key(st_slice_of(why), &parsed.reason))) {
        PyErr_Format(PyExc_ValueError, "the build id or the reason is malformed in %R", item);
    } else {
        added = add_record(source, &parsed);
    }
    Py_XDECREF(module);
    Py_XDECREF(symbol);
    return added;
}

int st_python_add_normalized(struct symtrail_source *source, PyObject *item)
{
    PyObject *bytes;
    if (PyTuple_Check(item)) {
        return add_tuple(source, item);
    }
    if (!PyUnicode_FSConverter(item, &bytes)) {
        return -1;
    }

    struct st_slice line = slice_of(bytes);
    while (line.length > 0 && strchr("\r\n", line.text[line.length - 1])) {
        line.length--;
    }
    struct st_buffer room = {0};
    struct st_normalized_record parsed;
    struct st_error err;
    int added = -1;
    if (st_is_normalized_filler(line)) {
        added = 0;
    } else if (st_parse_normalized(line, &room, &parsed, &err)) {
        added = add_record(source, &parsed);
    } else {
        PyErr_Format(PyExc_ValueError, "%R: %s", item, err.message);
    }
    st_buffer_free(&room);
    Py_DECREF(bytes);
    return added;
}
