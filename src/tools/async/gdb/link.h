/*
 * The connection to the GDB script, editors/gdb/symtrail.py, and GDB's inferior as a target.
 *
 * A message is a count of words, and each word's size and bytes; both numbers are little-endian and
 * of 32 bits. Numbers in words are hexadecimal. The script sends a request, and then answers our
 * questions until we send "done" or "failed". An answer with no words means "cannot".
 */
#pragma once

#include "base/buffer.h"
#include "target/target.h"

/* Both sides must agree on it. It changes with any message. */
#define ST_GDB_PROTOCOL "2"

struct st_gdb_message {
    ST_VEC(struct st_slice) words; /* a NUL follows each */
    struct st_buffer bytes;
};

/* Set `fd`, and zero the rest. */
struct st_script_link {
    struct st_target target; /* its `arch` tells the names of the registers */
    int fd;
    bool has_target;        /* without one, `target` has failed */
    bool is_broken;         /* the script has gone, or makes no sense */
    struct st_error broken; /* how */

    /* The rest is private. */
    struct st_buffer out;
    struct st_buffer in;
    size_t in_taken;
    struct st_gdb_message answer;
};

void st_script_link_free(struct st_script_link *link);
void st_gdb_message_free(struct st_gdb_message *message);

/* Both return false once the link is broken. Words are C strings. */
bool st_gdb_receive(struct st_script_link *link, struct st_gdb_message *message);
bool st_gdb_send(struct st_script_link *link, const char *const *words, size_t count);

/* The number in a word; 0 if there is no such word. */
uint64_t st_gdb_number(const struct st_gdb_message *message, size_t word);

/* Makes link->target stand for the script's present target. `name` must outlive that. */
void st_script_link_set_target(struct st_script_link *link, const char *name,
                               const struct st_arch *arch);
