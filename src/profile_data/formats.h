/* The formats that a profile is written in. */
#pragma once

#include "profile_data/profile.h"

enum st_profile_format {
    ST_PROFILE_TEXT,   /* the hottest functions and lines, for people */
    ST_PROFILE_JSON,   /* one object a line: the profile, then its mappings, locations and stacks */
    ST_PROFILE_FOLDED, /* "command;outer;inner COUNT", one distinct stack of names a line */
    ST_PROFILE_SVG,    /* an interactive flame graph in one file */
    ST_PROFILE_PPROF,  /* gzipped profile.proto */
};

/* Their names, and then NULL. */
extern const char *const st_profile_formats[];

/* Tallies the profile and writes it. A location with no name is shown by its file. */
bool st_profile_write(struct st_profile *profile, enum st_profile_format format, int fd,
                      struct st_error *err);
