#include "tools/crash/input/archive.h"

#include <archive.h>
#include <archive_entry.h>
#include <dlfcn.h>
#include <locale.h>

#include "base/must.h"

#define LIBRARY "libarchive.so.13"
#define TAR_MAGIC_OFFSET 257

#define EACH_FUNCTION(F)                                                                           \
    F(archive_read_new)                                                                            \
    F(archive_read_support_filter_lz4)                                                             \
    F(archive_read_support_filter_bzip2)                                                           \
    F(archive_read_support_format_tar)                                                             \
    F(archive_read_support_format_zip_streamable)                                                  \
    F(archive_read_support_format_raw)                                                             \
    F(archive_read_open)                                                                           \
    F(archive_read_next_header)                                                                    \
    F(archive_read_data)                                                                           \
    F(archive_read_free)                                                                           \
    F(archive_format)                                                                              \
    F(archive_error_string)                                                                        \
    F(archive_entry_pathname)                                                                      \
    F(archive_entry_filetype)                                                                      \
    F(archive_entry_hardlink)

static struct {
#define DECLARE(name) __typeof__(name) *(name);
    EACH_FUNCTION(DECLARE)
    locale_t utf8; /* libarchive gives names in the thread's locale; 0 if there is none such */
    bool is_loaded;
} lib;

struct st_archive {
    struct archive *handle;
    struct st_byte_source source;
    struct st_error source_error; /* its code is 0 until the source has failed */
    uint8_t block[64 * ST_KIB];
};

static bool has_magic(struct st_slice head, size_t offset, const char *magic)
{
    return st_fits(offset, strlen(magic), head.length) &&
           memcmp(head.text + offset, magic, strlen(magic)) == 0;
}

/* lz4, its legacy form, and bzip2. */
static bool is_compressed(struct st_slice head)
{
    return has_magic(head, 0, "\x04\x22\x4d\x18") || has_magic(head, 0, "\x02\x21\x4c\x18") ||
           (has_magic(head, 0, "BZh") && has_magic(head, strlen("BZh9"), "1AY&SY"));
}

/* A log may have the word "ustar" anywhere, but no NULs before it. */
bool st_is_archive(struct st_slice head)
{
    return is_compressed(head) || has_magic(head, 0, "PK\3\4") ||
           (has_magic(head, TAR_MAGIC_OFFSET, "ustar") && head.text[0] &&
            memchr(head.text, '\0', TAR_MAGIC_OFFSET));
}

static void load(void)
{
    void *library = dlopen(LIBRARY, RTLD_NOW | RTLD_LOCAL);
    bool ok = library != NULL;
#define FIND(name) ok = ok && (lib.name = (__typeof__(name) *)dlsym(library, #name));
    EACH_FUNCTION(FIND)
    lib.utf8 = newlocale(LC_CTYPE_MASK, "C.UTF-8", (locale_t)0);
    lib.is_loaded = ok;
}

static bool fail(const struct st_archive *archive, struct st_error *err)
{
    if (archive->source_error.code) {
        *err = archive->source_error;
        return false;
    }
    const char *cause = lib.archive_error_string(archive->handle);
    return st_fail(err, "the archive cannot be read: %s", cause ? cause : "it is damaged");
}

static la_ssize_t supply(struct archive *handle, void *context, const void **block)
{
    (void)handle;
    struct st_archive *archive = context;
    size_t size;
    struct st_error err;
    *block = archive->block;
    if (!archive->source.read(archive->source.context, archive->block, sizeof archive->block, &size,
                              &err)) {
        archive->source_error = err;
        return ARCHIVE_FATAL;
    }
    return (la_ssize_t)size;
}

struct st_archive *st_archive_open(struct st_byte_source source, struct st_slice head,
                                   struct st_error *err)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, load);
    if (!lib.is_loaded) {
        st_fail_as(err, ENOTSUP, "reading it takes " LIBRARY ", which is not installed");
        return NULL;
    }

    struct st_archive *archive = st_xnew(struct st_archive);
    archive->source = source;
    archive->handle = st_must(lib.archive_read_new());

    /* One layer at a time, since a log that begins with NULs would pass for an empty tar file. */
    if (is_compressed(head)) {
        lib.archive_read_support_filter_lz4(archive->handle);
        lib.archive_read_support_filter_bzip2(archive->handle);
        lib.archive_read_support_format_raw(archive->handle);
    } else {
        lib.archive_read_support_format_tar(archive->handle);
        lib.archive_read_support_format_zip_streamable(archive->handle);
    }
    if (lib.archive_read_open(archive->handle, archive, NULL, supply, NULL) < ARCHIVE_WARN) {
        fail(archive, err);
        st_archive_close(archive);
        return NULL;
    }
    return archive;
}

void st_archive_close(struct st_archive *archive)
{
    if (archive) {
        lib.archive_read_free(archive->handle);
        free(archive);
    }
}

enum st_archive_step st_archive_next(struct st_archive *archive, const char **name,
                                     struct st_error *err)
{
    struct archive_entry *entry;
    locale_t before = uselocale(lib.utf8);
    int status = lib.archive_read_next_header(archive->handle, &entry);
    bool has_entry = status == ARCHIVE_OK || status == ARCHIVE_WARN;
    *name = has_entry ? lib.archive_entry_pathname(entry) : NULL;
    bool is_file = has_entry && lib.archive_entry_filetype(entry) == AE_IFREG &&
                   !lib.archive_entry_hardlink(entry);
    uselocale(before);
    if (!has_entry) {
        return status == ARCHIVE_EOF || fail(archive, err) ? ST_ARCHIVE_END : ST_ARCHIVE_FAILED;
    }

    if (lib.archive_format(archive->handle) == ARCHIVE_FORMAT_RAW) {
        *name = NULL;
    } else if (!*name) {
        *name = "?";
    }
    return is_file ? ST_ARCHIVE_FILE : ST_ARCHIVE_OTHER;
}

static bool read_member(void *context, void *to, size_t size, size_t *produced,
                        struct st_error *err)
{
    struct st_archive *archive = context;
    la_ssize_t got = lib.archive_read_data(archive->handle, to, size);
    *produced = got > 0 ? (size_t)got : 0;
    return got >= 0 || fail(archive, err);
}

struct st_byte_source st_archive_member(struct st_archive *archive)
{
    return (struct st_byte_source){read_member, archive};
}
