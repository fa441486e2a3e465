/*
 * Matching a line of a log against a pattern, in the manner of scanf. In a pattern:
 *
 *     a space   one or more blanks
 *     %_        any number of blanks
 *     %d  %x    a decimal number; a hexadecimal one, with or without 0x   (uint64_t *)
 *     %w        a word                                                    (struct st_slice *)
 *     %s        text up to the literal that follows it, or to the end     (struct st_slice *)
 *     %$        the end of the line, after any blanks
 *
 * A pointer may be NULL. Nothing backtracks, so the time is linear in the line. After a failure
 * the text is as it was, but the values may have been written.
 */
#pragma once

#include "base/scan.h"

/* Takes the pattern off the front of the text. */
bool st_match(struct st_slice *in, const char *pattern, ...);

/*
 * Takes the text up to the end of the first match, of a pattern that begins with a literal. This
 * is how a line is read whatever a logger has put before it.
 */
bool st_search(struct st_slice *in, const char *pattern, ...);

/* The first or the last place where `literal` stands, or NULL. */
const char *st_find(struct st_slice text, const char *literal);
const char *st_find_slice(struct st_slice text, struct st_slice literal);
const char *st_find_last(struct st_slice text, const char *literal);

/* The lists below end with NULL. */

/* Where the first of the list's literals that is in the text stands, or NULL. */
const char *st_find_any(struct st_slice text, const char *const *literals);

/* The text up to the earliest of the literals. */
struct st_slice st_cut_at_any(struct st_slice text, const char *const *literals);

/* Whether the word is in the list, in any case. */
bool st_is_any_word(struct st_slice word, const char *const *words);

/*
 * Whether a name, which may be NULL, is in the list. In an entry, * stands for any text. After an
 * entry, the name may go on with parameters, a version or a clone's suffix.
 */
bool st_is_listed(const char *name, const char *const *list);

/* Takes the last `literal` and all after it off the end, if all that matches the pattern. */
bool st_match_last(struct st_slice *in, const char *literal, const char *pattern, ...);

/*
 * Finds the first "#NUMBER " that stands as a word. Sets `before` to the text up to it, and takes
 * both and the blanks that follow.
 */
bool st_search_frame_number(struct st_slice *in, struct st_slice *before, uint64_t *number);

ST_INLINE struct st_slice st_slice_before(struct st_slice slice, const char *place)
{
    return (struct st_slice){slice.text, (size_t)(place - slice.text)};
}

ST_INLINE struct st_slice st_slice_from(struct st_slice slice, const char *place)
{
    st_scan_drop(&slice, (size_t)(place - slice.text));
    return slice;
}

/* The parenthesis that the text's last character closes, or NULL. */
const char *st_opening_of_last(struct st_slice text);

/* The word that the text ends in, without the blanks after it. */
struct st_slice st_last_word(struct st_slice text);

/* A message without the "NAME: " that it may begin with. */
const char *st_without_name(const char *message, const char *name);
