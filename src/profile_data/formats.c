#include "profile_data/formats.h"

#include "profile_data/writing.h"

const char *const st_profile_formats[] = {
    [ST_PROFILE_TEXT] = "text",       [ST_PROFILE_JSON] = "json",
    [ST_PROFILE_FOLDED] = "folded",   [ST_PROFILE_SVG] = "svg",
    [ST_PROFILE_PPROF] = "pprof",     [ST_PROFILE_HTML] = "html",
    [ST_PROFILE_FIREFOX] = "firefox", NULL,
};

static st_profile_writer *const writers[] = {
    [ST_PROFILE_TEXT] = st_profile_write_summary,    [ST_PROFILE_JSON] = st_profile_write_json,
    [ST_PROFILE_FOLDED] = st_profile_write_folded,   [ST_PROFILE_SVG] = st_profile_write_svg,
    [ST_PROFILE_PPROF] = st_profile_write_pprof,     [ST_PROFILE_HTML] = st_profile_write_page,
    [ST_PROFILE_FIREFOX] = st_profile_write_firefox,
};

bool st_profile_write(struct st_profile *profile, enum st_profile_format format, int fd,
                      struct st_error *err)
{
    st_profile_tally(profile);
    assert(!profile->is_difference || st_format_shows_differences(format));
    if (profile->is_difference && format == ST_PROFILE_TEXT) {
        return st_profile_write_changes(profile, fd, err);
    }
    return writers[format](profile, fd, err);
}
