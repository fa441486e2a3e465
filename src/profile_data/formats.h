/* The formats that a profile is written in. */
#pragma once

#include "profile_data/profile.h"

enum st_profile_format {
    ST_PROFILE_TEXT,   /* the hottest functions and lines, for people */
    ST_PROFILE_JSON,   /* one object a line: the profile, then its mappings, locations and stacks */
    ST_PROFILE_FOLDED, /* "command;outer;inner COUNT", one distinct stack of names a line */
    ST_PROFILE_SVG,    /* an interactive flame graph in one file */
    ST_PROFILE_PPROF,  /* gzipped profile.proto */
    ST_PROFILE_HTML,   /* one page with several views */
    ST_PROFILE_FIREFOX, /* for the Firefox Profiler */
};

/* Their names, and then NULL. */
extern const char *const st_profile_formats[];

ST_INLINE bool st_format_shows_differences(enum st_profile_format format)
{
    return format == ST_PROFILE_TEXT || format == ST_PROFILE_FOLDED || format == ST_PROFILE_SVG;
}

/* Tallies the profile and writes it. A location with no name is shown by its file. */
bool st_profile_write(struct st_profile *profile, enum st_profile_format format, int fd,
                      struct st_error *err);
