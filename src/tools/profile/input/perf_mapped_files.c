#include "tools/profile/input/perf_mapped_files.h"

#include <sys/auxv.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/path.h"
#include "formats/elf/notes.h"
#include "locate/file_summary.h"
#include "locate/program_files.h"
#include "procfs/procfs.h"

struct unidentified_file {
    const struct st_mapping *mapping;
    uint64_t recorded_ns;
};

/* A file that the user has pointed at is taken at their word. */
static bool is_unchanged(void *context, const struct st_file *file, struct st_error *why)
{
    const struct unidentified_file *wanted = context;
    if (!st_slice_is(wanted->mapping->path, file->path)) {
        return true;
    }
    if (file->opened_as.st_ino != wanted->mapping->inode) {
        return st_fail_as(
            why, ESTALE,
            "%s: it is not the file that was recorded, which has no build id in perf.data",
            file->path);
    }
    return st_nanoseconds(file->opened_as.st_ctim) <= wanted->recorded_ns ||
           st_fail_as(why, ESTALE,
                      "%s: it has changed since it was recorded, and has no build id in perf.data",
                      file->path);
}

/* perf record keeps a copy of each file that has samples, and of the kernel's symbols. */
static bool find_in_cache(struct st_path *path, const struct st_build_id *id, const char *name)
{
    char text[ST_BUILD_ID_TEXT_SIZE];
    const char *folder = getenv("PERF_BUILDID_DIR");
    const char *home = getenv("HOME");
    st_build_id_format(id, text);
    return id->size > 0 && (folder || home) &&
           st_path_format(path, "%s%s/.build-id/%.2s/%s/%s", folder ? folder : home,
                          folder ? "" : "/.debug", text, text + 2, name) &&
           access(path->text, R_OK) == 0;
}

static struct st_file *open_cached(const struct st_settings *settings,
                                   const struct st_mapping *mapping)
{
    struct st_path path;
    if (!find_in_cache(&path, &mapping->build_id, st_mapping_is_vdso(mapping) ? "vdso" : "elf")) {
        return NULL;
    }
    struct st_wanted_file wanted = {.path = path.text, .id = mapping->build_id};
    return st_locate_program(settings, &wanted, &(struct st_error){0});
}

void st_perf_use_cached_kallsyms(struct st_profile_input *input, const struct st_build_id *id)
{
    struct st_path path;
    if (!input->kernel.has_begun && find_in_cache(&path, id, "kallsyms")) {
        input->kernel.saved_list = st_profile_keep(&input->profile, st_slice_of(path.text));
        input->kernel.saved_id = *id;
    }
}

static struct st_file *open_own_vdso(const struct st_mapping *mapping, struct st_error *err)
{
    struct st_procfs self;
    struct st_mapping own = *mapping;
    own.start = getauxval(AT_SYSINFO_EHDR);
    own.end = own.start + st_min(mapping->end - mapping->start, ST_MIB);
    struct st_file *file = st_procfs_open(&self, getpid(), err)
                               ? st_procfs_open_mapped(&self, &own, false, err)
                               : NULL;
    st_procfs_close(&self);
    return file;
}

static bool has_code(const struct st_file *file)
{
    struct st_file_summary summary;
    return file && st_summarize_file(file, &summary, &(struct st_error){0}) && summary.has_content;
}

struct st_file *st_perf_open_mapped(void *context, const struct st_mapping *mapping,
                                    struct st_error *err)
{
    const struct st_perf_mapped_files *files = context;
    const struct st_settings *settings = &files->input->symbolizer->settings;
    if (st_mapping_is_vdso(mapping) && files->has_our_kernel && mapping->start > UINT32_MAX) {
        return open_own_vdso(mapping, err);
    }

    struct unidentified_file unidentified = {mapping, files->input->written_ns};
    struct st_wanted_file wanted = {
        .path = mapping->path.text,
        .id = mapping->build_id,
        .fits = mapping->build_id.size ? NULL : is_unchanged,
        .context = &unidentified,
    };
    struct st_file *file = st_locate_program(settings, &wanted, err);
    struct st_file *cached =
        mapping->build_id.size && !has_code(file) ? open_cached(settings, mapping) : NULL;
    if (cached) {
        st_file_close(file);
    }
    return cached ? cached : file;
}
