/*
 * A line as its writer formats it, with named fields: "#<n> 0x<pc> in <name>".
 *
 * A template may begin anywhere after a logger's prefix, and ends with the line. A space stands for
 * any run of blanks. Text between backticks is also captured as the field ST_FIELD_QUOTE.
 *
 *     <n> <line> <column> <pid> <tid> <d>              a decimal number; the last is not kept
 *     <pc> <lr> <address> <offset> <delta> <base> <x>  a hexadecimal one; likewise
 *     <signal> <id>                                    letters and digits; the program's build id
 *     <name> <path> <thread> <rest> <anyfile>          the shortest text that lets the rest match
 *     <symbol> <library> <source>                      a name, a path or a file without blanks
 *     <file> <args>                                    text without an opening parenthesis
 *     <...>  <_>  <=>                                  anything; any blanks; those around : or =
 *     <|>                                              blanks, up to which all counts as the prefix
 *
 * Unlike a pattern of pattern.h it backtracks, within a budget that follows the line's length.
 */
#pragma once

#include "base/cursor.h"

enum st_field {
    ST_FIELD_NONE,
    ST_FIELD_NUMBER,
    ST_FIELD_LINE,
    ST_FIELD_COLUMN,
    ST_FIELD_PID,
    ST_FIELD_TID,
    ST_FIELD_PC,      /* a runtime address */
    ST_FIELD_LINK,    /* the link register */
    ST_FIELD_ADDRESS, /* an ELF address in the program */
    ST_FIELD_OFFSET,  /* from the start of the file at the path */
    ST_FIELD_DELTA,   /* from the start of the named function */
    ST_FIELD_BASE,    /* the runtime address of that file's start */
    ST_FIELD_SIGNAL,
    ST_FIELD_BUILD_ID,
    ST_FIELD_NAME,
    ST_FIELD_PATH,
    ST_FIELD_FILE,
    ST_FIELD_THREAD,
    ST_FIELD_REST,
    ST_FIELD_QUOTE,
    ST_FIELD_INDENT,
    ST_FIELDS,
};

#define ST_MOST_TOKENS 32

/* All of it is private. */
struct st_template {
    struct st_template_token {
        uint8_t kind;
        uint8_t field;
        uint8_t length; /* of a literal */
        const char *text;
    } tokens[ST_MOST_TOKENS];
    bool ignores_case;
    uint64_t marks;
};

struct st_fields {
    struct st_slice prefix;           /* all before the match */
    struct st_slice texts[ST_FIELDS]; /* with no text for those that the template lacks */
    uint64_t numbers[ST_FIELDS];      /* 0 for those */
};

ST_INLINE bool st_has_field(const struct st_fields *fields, enum st_field field)
{
    return fields->texts[field].text;
}

/* The source is ours, and must outlive the template. */
void st_template_compile(struct st_template *template, const char *source, bool ignores_case);

/* The longest text that each matching line has. It may be empty. */
struct st_slice st_template_keyword(const struct st_template *template);

/* The punctuation that a line has, as a set. A quick test of many templates starts from it. */
uint64_t st_marks_in(struct st_slice line);

ST_INLINE bool st_template_may_match(const struct st_template *template, uint64_t marks)
{
    return (template->marks & ~marks) == 0;
}

/* `accepts`, which may be NULL, can turn a match down, so that a later one is sought. */
bool st_template_match(const struct st_template *template, struct st_slice line,
                       bool (*accepts)(const void *context, const struct st_fields *fields),
                       const void *context, struct st_fields *fields);
