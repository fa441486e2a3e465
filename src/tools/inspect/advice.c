#include "tools/inspect/advice.h"

#include <dirent.h>
#include <inttypes.h>

#include "locate/debuginfod.h"
#include "locate/search.h"
#include "module/elf_module.h"

#define DPKG_LISTS "/var/lib/dpkg/info"
#define LARGEST_LIST (64 * ST_MIB)
#define NOTABLE_SHARE 10 /* under one function in this many is startup code and assembly */

#define advise(out, ...) (st_put_format(out, __VA_ARGS__), st_put_char(out, '\0'))

/* A list may have the file with or without /usr. Its first line is never a file. */
static bool lists_file(const char *list, const char *path)
{
    st_bytes text = {0};
    struct st_error ignored;
    struct st_path lines[2];
    bool found = false;
    if (st_path_format(&lines[0], "\n%s\n", path) &&
        st_path_format(&lines[1], "\n/usr%s\n", path) &&
        st_read_whole(list, LARGEST_LIST, &text, &ignored)) {
        for (size_t i = 0; i < ST_COUNT(lines); i++) {
            found |= memmem(text.items, text.count, lines[i].text, strlen(lines[i].text)) != NULL;
        }
    }
    st_vec_free(&text);
    return found;
}

/* The Debian package that installed a file. */
static bool find_package(const struct st_search_place *place, struct st_path *package)
{
    struct st_path folder;
    st_path_format(&folder, "%.*s" DPKG_LISTS, (int)place->root.length, place->root.text);
    const char *path = place->inner.text;
    path += strncmp(path, "/usr/", strlen("/usr/")) == 0 ? strlen("/usr") : 0;

    DIR *lists = opendir(folder.text);
    const struct dirent *entry = NULL;
    while (lists && (entry = readdir(lists))) {
        const char *name = entry->d_name;
        const char *suffix = strrchr(name, '.');
        if (suffix && strcmp(suffix, ".list") == 0 &&
            st_path_format(package, "%s/%s", folder.text, name) &&
            lists_file(package->text, path)) {
            int length = (int)st_min((size_t)(suffix - name), strcspn(name, ":"));
            st_path_format(package, "%.*s", length, name);
            break;
        }
    }
    if (lists) {
        closedir(lists);
    }
    return entry != NULL;
}

static bool is_installed(const struct st_search_place *place)
{
    static const char *const folders[] = {"/usr/", "/lib", "/bin/", "/sbin/", "/boot/"};
    struct st_slice path = st_slice_of(place->inner.text);
    for (size_t i = 0; i < ST_COUNT(folders); i++) {
        if (st_slice_starts(path, folders[i])) {
            return !st_slice_starts(path, "/usr/local/");
        }
    }
    return false;
}

static void advise_on_debug_file(struct st_buffer *out, const struct st_inspection *self)
{
    const struct st_module *module = self->module;
    struct st_search_place place;
    struct st_path package;
    st_place_of(module->settings, module->path, true, &place);
    if (is_installed(&place) && find_package(&place, &package)) {
        advise(out, "Install %s-dbgsym or %s-dbg, in the same version as %s.", package.text,
               package.text, package.text);
    } else if (is_installed(&place)) {
        advise(out, "Install its debug package: NAME-dbgsym on Debian and Ubuntu, NAME-debuginfo "
                    "on Fedora and SUSE.");
    } else if (self->debug_link) {
        advise(out, "Put this build's %s beside it, or name its folder with --symbol-path.",
               self->debug_link);
    } else {
        advise(out, "Rebuild it with -g (Cargo: debug = true), and do not strip it.");
    }

    if (module->build_id.size == 0) {
        advise(out, "Link with -Wl,--build-id, so that a debug file can be found by its id.");
        return;
    }
    if (!is_installed(&place) && !self->debug_link) {
        advise(out, "If an unstripped copy exists, name its folder with --symbol-path.");
    }
    if (!st_debuginfod_urls()) {
        advise(out, "If a symbol server has this build, name it in DEBUGINFOD_URLS.");
    }
}

static void advise_on_gaps(struct st_buffer *out, const struct st_inspection *self)
{
    const struct st_inspection_tally *tallies = self->tallies;
    if (self->supplement_link && !self->files[ST_KIND_SUPPLEMENT]) {
        advise(out, "Install the debug package that has %s, or name its folder with --symbol-path.",
               self->supplement_link);
    }
    if (tallies[SYMTRAIL_NO_SPLIT_FILE].count) {
        advise(out, "Put this build's .dwo files or its .dwp package beside it, name their folder "
                    "with --symbol-path, or rebuild without -gsplit-dwarf.");
    }

    uint64_t undescribed = tallies[SYMTRAIL_NOT_IN_DEBUG_DATA].count;
    if (undescribed > 2 && undescribed > self->function_count / NOTABLE_SHARE) {
        advise(out,
               "Compile every object and static library with -g: %" PRIu64
               " functions have no debug data.",
               undescribed);
    }
    if (self->module->has_bad_debug_data || tallies[SYMTRAIL_BAD_DEBUG_DATA].count) {
        advise(out, "Copy, install or build the debug data again: it is damaged.");
    }
}

void st_put_advice(struct st_buffer *out, const struct st_inspection *inspection)
{
    const struct st_module *module = inspection->module;
    if (module->reader || module->has_bad_debug_data) {
        advise_on_gaps(out, inspection);
    } else if (st_elf_module_of(module)) {
        advise_on_debug_file(out, inspection);
    } else {
        advise(out, "Make this file again, from a program that was built with -g.");
    }
}
