#include "symbolize/index.h"

#include <unistd.h>

#include "formats/elf/notes.h"
#include "io/output.h"
#include "locate/binary.h"
#include "locate/index_files.h"
#include "module/elf_module.h"
#include "module/index_module.h"
#include "module/index_writer.h"
#include "symbolize/prepare.h"

#define CACHE_MODE 0700

/* Plans the units of a tier that own any of these extents' first bytes, once each. */
static void plan_owners(struct st_module *module, enum st_tier tier, const struct st_cu_map *cu_map,
                        bool *is_planned, struct st_plans *plans)
{
    for (uint32_t i = 0; i < cu_map->address_index.count; i++) {
        uint32_t offset = cu_map->extents[i].start;
        struct st_owner owner = st_module_owner(module, offset);
        if (owner.units && owner.tier == tier && !is_planned[owner.unit]) {
            is_planned[owner.unit] = true;
            uint64_t elf_addr = st_layout_address(&module->code.layout, offset);
            st_plans_add(plans, &(struct st_query){.module = module, .elf_addr = elf_addr}, 1);
        }
    }
}

/* Builds each unit that a lookup can reach. The owner changes only where a tier's piece starts. */
static bool build_tier(struct st_module *module, enum st_tier tier)
{
    const struct st_units *units = st_module_units(module, tier);
    ST_AUTO_FREE bool *is_planned =
        units ? calloc(units->map.unit_count + 1, sizeof *is_planned) : NULL;
    if (!is_planned) {
        return false;
    }

    struct st_plans plans = {.may_search = true, .wants_whole = true};
    for (enum st_tier each = 0; each <= tier && module->code.layout.size > 0; each++) {
        plan_owners(module, tier, &module->tiers[each]->map, is_planned, &plans);
    }
    return st_plans_run(&plans, module->settings->jobs);
}

bool st_index_make(struct st_module *module, bool is_for_cache, struct st_buffer *out,
                   struct st_error *err)
{
    if (!build_tier(module, ST_TIER_INDEXED) || !build_tier(module, ST_TIER_SEARCHED)) {
        return st_fail_memory(err);
    }
    return st_index_write(module, is_for_cache, out, err);
}

static bool make_folders(char *path, struct st_error *err)
{
    for (char *end = path; *end;) {
        end = strchrnul(end + 1, '/');
        char kept = *end;
        *end = '\0';
        bool ok = access(path, F_OK) == 0 || mkdir(path, CACHE_MODE) == 0 || errno == EEXIST ||
                  st_fail_errno(err, "%s", path);
        *end = kept;
        if (!ok) {
            return false;
        }
    }
    return true;
}

static bool choose_path(const struct st_module *module, const char *output, struct st_buffer *path,
                        struct st_error *err)
{
    struct stat status;
    if (output) {
        st_put(path, output);
        if (strcmp(output, "-") == 0 || stat(output, &status) != 0 || !S_ISDIR(status.st_mode)) {
            return true;
        }
    }
    if (!module->build_id_text) {
        return st_fail(err,
                       "%s: it has no build id to name its index by; name a file with -o, or "
                       "link with -Wl,--build-id",
                       module->path);
    }
    if (!output) {
        struct st_path cache;
        if (!st_index_cache_folder(&cache)) {
            return st_fail(err, "neither XDG_CACHE_HOME nor HOME is set; name a file with -o");
        }
        if (!make_folders(cache.text, err)) {
            return false;
        }
        st_put(path, cache.text);
    }
    st_put_format(path, "%s%s" ST_INDEX_SUFFIX,
                  st_slice_ends(st_buffer_slice(path), "/") ? "" : "/", module->build_id_text);
    return true;
}

/* Whether the file at `path` is a sound index of the same program that says more than `made`. */
static bool holds_better(const char *path, struct st_module *module, const struct st_buffer *made)
{
    struct st_error err;
    struct st_file ours = {
        .path = "", .fd = -1, .bytes = (uint8_t *)made->bytes.items, .size = made->bytes.count};
    struct st_file *file = st_file_open(path, false, &err);
    const struct st_index *old = file ? st_index_open(file, &module->arena, &err) : NULL;
    const struct st_index *new = old ? st_index_open(&ours, &module->arena, &err) : NULL;
    bool is_better = new && old->build_id.size > 0 &&
                     st_build_id_equal(&old->build_id, &new->build_id) &&
                     st_index_says_more(old, new) &&
                     (!st_elf_module_of(module) || st_index_fits_module(old, module)) &&
                     st_index_check_whole(file, &err);
    st_file_close(file);
    return is_better;
}

static bool write_index(struct st_module *module, const char *path, const char *asked_for,
                        struct st_error *err)
{
    struct st_output output;
    if (!st_output_open(&output, path, err)) {
        return false;
    }

    struct st_buffer made = {0};
    bool is_named_by_user = asked_for && strcmp(path, asked_for) == 0;
    bool ok = st_index_make(module, !asked_for, &made, err);
    if (ok && !is_named_by_user && holds_better(path, module, &made)) {
        st_warn(&module->settings->warner, "%s: kept, as it says more than %s does", path,
                module->path);
    } else if (ok) {
        ok = (st_buffer_flush(&made, output.fd, err) || st_fail_in(err, "%s", output.name)) &&
             st_output_finish(&output, err);
    }
    st_output_discard(&output);
    st_buffer_free(&made);
    return ok;
}

bool st_index_save(const char *path, const char *output, const struct st_settings *settings,
                   struct st_buffer *written, struct st_error *err)
{
    struct st_file *file = st_open_binary(path, settings->map_files, err);
    struct st_module *module = file ? st_module_open_unindexed(file, settings, err) : NULL;
    bool ok = module && choose_path(module, output, written, err) &&
              (st_buffer_string(written) || st_fail_memory(err));
    if (ok && !module->reader) {
        st_warn(&settings->warner, "%s: no debug data was found, so its index has only symbols",
                path);
    }

    ok = ok && write_index(module, st_buffer_string(written), output, err);
    st_module_close(module);
    st_file_close(file);
    return ok;
}
