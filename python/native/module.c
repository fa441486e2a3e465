/*
 * symtrail._native: the library's calls, without the GIL. Handles are capsules, and a source's
 * holds its symbolizer's, so nothing closes while a call on another thread still uses it.
 */
#include "records.h"

#include <pthread.h>

#include "base/buffer.h"
#include "columns.h"

#define SYMBOLIZER "symtrail symbolizer"
#define SOURCE "symtrail source"

struct owner {
    struct symtrail *symbolizer;
    size_t calls;              /* under way; the GIL guards it */
    pthread_mutex_t lock;      /* guards the next, which the library's threads add to */
    struct st_buffer warnings; /* each ends in a NUL */
};

struct handle {
    struct owner *owner;
    struct symtrail_source *source;
};

/* Runs a statement without the GIL, as one of the owner's calls. */
#define UNLOCKED(owner, statement)                                                                 \
    do {                                                                                           \
        (owner)->calls++;                                                                          \
        PyThreadState *state = PyEval_SaveThread();                                                \
        statement;                                                                                 \
        PyEval_RestoreThread(state);                                                               \
        (owner)->calls--;                                                                          \
    } while (0)

static void note_warning(void *context, const char *message)
{
    struct owner *owner = context;
    pthread_mutex_lock(&owner->lock);
    st_put_bytes(&owner->warnings, message, strlen(message) + 1);
    pthread_mutex_unlock(&owner->lock);
}

static void free_owner(PyObject *capsule)
{
    struct owner *owner = PyCapsule_GetPointer(capsule, SYMBOLIZER);
    symtrail_free(owner->symbolizer);
    st_buffer_free(&owner->warnings);
    pthread_mutex_destroy(&owner->lock);
    free(owner);
}

static void close_source(PyObject *capsule)
{
    symtrail_close(PyCapsule_GetPointer(capsule, SOURCE));
    Py_XDECREF((PyObject *)PyCapsule_GetContext(capsule));
}

/* For "O&". */
static int as_handle(PyObject *capsule, void *result)
{
    struct handle *handle = result;
    handle->source = PyCapsule_GetPointer(capsule, SOURCE);
    handle->owner =
        handle->source ? PyCapsule_GetPointer(PyCapsule_GetContext(capsule), SYMBOLIZER) : NULL;
    return handle->owner != NULL;
}

/* For "O&": a tuple of bytes as a list that ends in NULL. */
static int as_strings(PyObject *tuple, void *result)
{
    const char ***strings = result;
    Py_ssize_t count = PyTuple_Size(tuple);
    *strings = count < 0 ? NULL : calloc((size_t)count + 1, sizeof **strings);
    for (Py_ssize_t i = 0; *strings && i < count && !PyErr_Occurred(); i++) {
        (*strings)[i] = PyBytes_AsString(PyTuple_GetItem(tuple, i));
    }
    return !PyErr_Occurred() && (*strings || PyErr_NoMemory());
}

static PyObject *make_owner(struct symtrail_options *options)
{
    struct owner *owner = calloc(1, sizeof *owner);
    if (!owner) {
        return PyErr_NoMemory();
    }
    PyObject *capsule = PyCapsule_New(owner, SYMBOLIZER, free_owner);
    if (!capsule) {
        free(owner);
        return NULL;
    }

    struct symtrail_error error;
    pthread_mutex_init(&owner->lock, NULL);
    options->warn_context = owner;
    owner->symbolizer = symtrail_new(options, &error);
    if (!owner->symbolizer) {
        Py_DECREF(capsule);
        return st_python_fail(error.code, error.message);
    }
    return capsule;
}

static PyObject *new_symbolizer(PyObject *Py_UNUSED(module), PyObject *arguments)
{
    struct symtrail_options options = {.size = sizeof options, .warn = note_warning};
    int demangles;
    Py_ssize_t length;
    PyObject *capsule = NULL;
    if (PyArg_ParseTuple(arguments, "pIO&O&z#", &demangles, &options.jobs, as_strings,
                         &options.debug_dirs, as_strings, &options.symbol_paths, &options.sysroot,
                         &length)) {
        options.flags = demangles ? 0 : SYMTRAIL_NO_DEMANGLE;
        capsule = make_owner(&options);
    }
    free((void *)options.debug_dirs);
    free((void *)options.symbol_paths);
    return capsule;
}

static PyObject *take_warnings(PyObject *Py_UNUSED(module), PyObject *capsule)
{
    struct owner *owner = PyCapsule_GetPointer(capsule, SYMBOLIZER);
    if (!owner) {
        return NULL;
    }
    pthread_mutex_lock(&owner->lock);
    struct st_buffer taken = owner->warnings;
    owner->warnings = (struct st_buffer){0};
    pthread_mutex_unlock(&owner->lock);

    PyObject *bytes = PyBytes_FromStringAndSize(taken.bytes.items, (Py_ssize_t)taken.bytes.count);
    st_buffer_free(&taken);
    return bytes;
}

static struct symtrail_source *open_kind(struct symtrail *symbolizer, const char *kind, int pid,
                                         const char *const *names, struct symtrail_error *error)
{
    if (strcmp(kind, "file") == 0) {
        return symtrail_open_file(symbolizer, names[0], error);
    }
    if (strcmp(kind, "process") == 0) {
        return symtrail_open_process(symbolizer, pid, error);
    }
    if (strcmp(kind, "build id") == 0) {
        return symtrail_open_build_id(symbolizer, names[0], names[1], error);
    }
    if (strcmp(kind, "kernel") == 0) {
        struct symtrail_kernel_options kernel = {sizeof kernel, names[0], names[1], names[2]};
        return symtrail_open_kernel(symbolizer, &kernel, error);
    }
    *error = (struct symtrail_error){.code = ENOMEM};
    return st_normalized_source_open(symbolizer, &(struct st_error){0});
}

static PyObject *open_source(PyObject *Py_UNUSED(module), PyObject *arguments)
{
    PyObject *parent;
    const char *kind;
    int pid;
    const char *names[3] = {0};
    Py_ssize_t length;
    if (!PyArg_ParseTuple(arguments, "Osi|z#z#z#", &parent, &kind, &pid, &names[0], &length,
                          &names[1], &length, &names[2], &length)) {
        return NULL;
    }
    struct owner *owner = PyCapsule_GetPointer(parent, SYMBOLIZER);
    if (!owner) {
        return NULL;
    }

    struct symtrail_error error;
    struct symtrail_source *source;
    UNLOCKED(owner, source = open_kind(owner->symbolizer, kind, pid, names, &error));
    if (!source) {
        return st_python_fail(error.code, error.message);
    }
    PyObject *capsule = PyCapsule_New(source, SOURCE, close_source);
    if (capsule) {
        PyCapsule_SetContext(capsule, Py_NewRef(parent));
    } else {
        symtrail_close(source);
    }
    return capsule;
}

/* A process that has exited still has results, from the mappings that were seen last. */
static bool check_status(struct owner *owner, int status)
{
    if (status == -ESRCH) {
        note_warning(owner, "the process has exited; these are its last known mappings");
    } else if (status != 0) {
        st_python_fail(-status, strerror(-status));
    }
    return status == 0 || status == -ESRCH;
}

/* The results are labelled with `shown`. Making them counts as a call: a trim would free them. */
static PyObject *look_up(struct handle handle, const uint64_t *addresses, const uint64_t *shown,
                         size_t count, uint32_t flags)
{
    struct symtrail_result *results = malloc((count + 1) * sizeof *results);
    int status = -ENOMEM;
    handle.owner->calls++;
    if (results) {
        UNLOCKED(handle.owner,
                 status = symtrail_lookup(handle.source, addresses, count, flags, results));
    }
    PyObject *list =
        check_status(handle.owner, status) ? st_python_results(shown, results, count) : NULL;
    handle.owner->calls--;
    free(results);
    return list;
}

/* Addresses come as bytes, which no other thread can change. */
static bool parse_batch(PyObject *arguments, struct handle *handle, struct st_lookup_batch *batch)
{
    const uint64_t *addresses;
    Py_ssize_t size;
    int are_offsets;
    if (!PyArg_ParseTuple(arguments, "O&y#p", as_handle, handle, &addresses, &size, &are_offsets)) {
        return false;
    }
    *batch = st_batch_of_addresses(handle->source, addresses, (size_t)size / sizeof *addresses,
                                   are_offsets ? SYMTRAIL_FILE_OFFSETS : 0);
    return true;
}

static PyObject *lookup(PyObject *Py_UNUSED(module), PyObject *arguments)
{
    struct handle handle;
    struct st_lookup_batch batch;
    if (!parse_batch(arguments, &handle, &batch)) {
        return NULL;
    }
    return look_up(handle, batch.addresses, batch.addresses, batch.count, batch.flags);
}

static PyObject *lookup_columns(PyObject *Py_UNUSED(module), PyObject *arguments)
{
    struct handle handle;
    struct st_lookup_batch batch;
    if (!parse_batch(arguments, &handle, &batch)) {
        return NULL;
    }
    if (batch.flags & ~handle.source->ops->flags) {
        return st_python_fail(EINVAL, strerror(EINVAL));
    }

    struct st_python_columns *columns = st_python_columns_new(batch.count);
    if (!columns) {
        return NULL;
    }
    int status;
    handle.owner->calls++;
    UNLOCKED(handle.owner, status = st_python_columns_fill(columns, &batch));
    PyObject *parts = check_status(handle.owner, status) ? st_python_columns_take(columns) : NULL;
    handle.owner->calls--;
    st_python_columns_free(columns);
    return parts;
}

static PyObject *normalize(PyObject *Py_UNUSED(module), PyObject *arguments)
{
    struct handle handle;
    const uint64_t *addresses;
    Py_ssize_t size;
    if (!PyArg_ParseTuple(arguments, "O&y#", as_handle, &handle, &addresses, &size)) {
        return NULL;
    }

    size_t count = (size_t)size / sizeof *addresses;
    struct symtrail_normalized *records = malloc((count + 1) * sizeof *records);
    int status = -ENOMEM;
    handle.owner->calls++;
    if (records) {
        UNLOCKED(handle.owner,
                 status = symtrail_normalize(handle.source, addresses, count, records));
    }
    PyObject *list =
        check_status(handle.owner, status) ? st_python_normalized(addresses, records, count) : NULL;
    handle.owner->calls--;
    free(records);
    return list;
}

/* One thread at a time may call it for a source. */
static PyObject *resolve(PyObject *Py_UNUSED(module), PyObject *arguments)
{
    struct handle handle;
    PyObject *items;
    if (!PyArg_ParseTuple(arguments, "O&O!", as_handle, &handle, &PyTuple_Type, &items)) {
        return NULL;
    }
    size_t most = (size_t)PyTuple_Size(items);
    uint64_t *numbers = malloc((2 * most + 1) * sizeof *numbers);
    if (!numbers) {
        return PyErr_NoMemory();
    }

    size_t count = 0;
    int added = 0;
    handle.owner->calls++;
    for (size_t i = 0; added >= 0 && i < most; i++) {
        added = st_python_add_normalized(handle.source, PyTuple_GetItem(items, (Py_ssize_t)i));
        if (added > 0) {
            numbers[count] = count;
            numbers[most + count] = st_normalized_source_address(handle.source, count);
            count++;
        }
    }
    PyObject *list = added < 0 ? NULL : look_up(handle, numbers, numbers + most, count, 0);
    st_normalized_source_clear(handle.source);
    handle.owner->calls--;
    free(numbers);
    return list;
}

static PyObject *find_symbol(PyObject *Py_UNUSED(module), PyObject *arguments)
{
    struct handle handle;
    const char *name;
    if (!PyArg_ParseTuple(arguments, "O&y", as_handle, &handle, &name)) {
        return NULL;
    }

    uint64_t address;
    uint64_t size;
    int status;
    UNLOCKED(handle.owner, status = symtrail_find_symbol(handle.source, name, &address, &size));
    if (status != 0) {
        return status == -ENOENT ? Py_NewRef(Py_None) : st_python_fail(-status, strerror(-status));
    }
    return Py_BuildValue("(KK)", (unsigned long long)address, (unsigned long long)size);
}

/* It keeps the GIL, so that no call can begin meanwhile. */
static PyObject *trim(PyObject *Py_UNUSED(module), PyObject *arguments)
{
    PyObject *capsule;
    Py_ssize_t limit;
    struct owner *owner = PyArg_ParseTuple(arguments, "On", &capsule, &limit)
                              ? PyCapsule_GetPointer(capsule, SYMBOLIZER)
                              : NULL;
    if (owner && owner->calls > 0) {
        return PyErr_Format(PyExc_RuntimeError, "another thread is using this symbolizer");
    }
    return owner
               ? PyLong_FromSize_t(symtrail_trim(owner->symbolizer, limit > 0 ? (size_t)limit : 0))
               : NULL;
}

PyMODINIT_FUNC PyInit__native(void);

PyMODINIT_FUNC PyInit__native(void)
{
    static PyMethodDef methods[] = {
        {"new_symbolizer", new_symbolizer, METH_VARARGS},
        {"take_warnings", take_warnings, METH_O},
        {"open_source", open_source, METH_VARARGS},
        {"lookup", lookup, METH_VARARGS},
        {"lookup_columns", lookup_columns, METH_VARARGS},
        {"normalize", normalize, METH_VARARGS},
        {"resolve", resolve, METH_VARARGS},
        {"find_symbol", find_symbol, METH_VARARGS},
        {"trim", trim, METH_VARARGS},
        {0},
    };
    static PyModuleDef definition = {PyModuleDef_HEAD_INIT, "symtrail._native", NULL, -1, methods};
    PyObject *module = PyModule_Create(&definition);
    if (module && !st_python_add_records(module)) {
        Py_CLEAR(module);
    }
    return module;
}
