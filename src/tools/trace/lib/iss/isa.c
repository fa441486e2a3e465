#include "tools/trace/lib/iss/isa.h"

#include <ctype.h>
#include <strings.h>

#define MULTIPLY (ST_EXT_M | ST_EXT_ZMMUL)
#define ATOMIC (ST_EXT_ZAAMO | ST_EXT_ZALRSC)
#define FLOATS (ST_EXT_F | ST_EXT_D)
#define EVERYTHING ((uint32_t)ST_EXT_PMP * 2 - 1)
#define PRIVILEGED (ST_EXT_SUPERVISOR | ST_EXT_USER | ST_EXT_PMP)

/* An ISA string may be silent on these although the core has them. */
#define IMPLIED (ST_EXT_ZICSR | ST_EXT_ZIFENCEI | PRIVILEGED)
#define BEHAVIOURS (ST_EXT_ZICCLSM | ST_EXT_SVADU)

/* It starts with one row for each enum st_extension, in order. */
static const struct {
    const char *name;
    uint32_t extensions;
} names[] = {
    {"i", ST_EXT_I},
    {"m", MULTIPLY},
    {"f", ST_EXT_F},
    {"d", FLOATS},
    {"c", ST_EXT_C},
    {"zmmul", ST_EXT_ZMMUL},
    {"zaamo", ST_EXT_ZAAMO},
    {"zalrsc", ST_EXT_ZALRSC},
    {"zcb", ST_EXT_ZCB | ST_EXT_C},
    {"zba", ST_EXT_ZBA},
    {"zbb", ST_EXT_ZBB},
    {"zbc", ST_EXT_ZBC},
    {"zbs", ST_EXT_ZBS},
    {"zicond", ST_EXT_ZICOND},
    {"zicbom", ST_EXT_ZICBOM},
    {"zicboz", ST_EXT_ZICBOZ},
    {"svinval", ST_EXT_SVINVAL},
    {"zicsr", ST_EXT_ZICSR},
    {"zifencei", ST_EXT_ZIFENCEI},
    {"zicclsm", ST_EXT_ZICCLSM},
    {"svadu", ST_EXT_SVADU},
    {"s", ST_EXT_SUPERVISOR | ST_EXT_USER},
    {"u", ST_EXT_USER},
    {"pmp", ST_EXT_PMP},

    {"e", 0},
    {"a", ATOMIC},
    {"b", ST_EXT_ZBA | ST_EXT_ZBB | ST_EXT_ZBS},
    {"g", ST_EXT_I | MULTIPLY | ATOMIC | FLOATS | ST_EXT_ZICSR | ST_EXT_ZIFENCEI},
    {"zca", ST_EXT_C},
    {"zcf", ST_EXT_C | ST_EXT_F},
    {"zcd", ST_EXT_C | FLOATS},
    {"zicntr", 0},
    {"zihpm", 0},
    {"zihintpause", 0},
    {"svade", 0},
};

static void add_extension(struct st_isa *isa, const char *name, size_t length)
{
    for (size_t i = 0; i < ST_COUNT(names); i++) {
        if (strlen(names[i].name) == length && strncasecmp(names[i].name, name, length) == 0) {
            isa->present |= names[i].extensions;
            return;
        }
    }
    isa->is_complete = false;
}

/* The length of a word without the version at its end, as in "zicsr2p0". */
static size_t without_version(const char *word, size_t length)
{
    size_t end = length;
    while (end > 0 && isdigit((unsigned char)word[end - 1])) {
        end--;
    }
    bool has_major = end < length && end >= 2 && tolower((unsigned char)word[end - 1]) == 'p' &&
                     isdigit((unsigned char)word[end - 2]);
    return has_major ? without_version(word, end - 1) : end;
}

/* A word between underscores: single letters, then perhaps one longer name. */
static void add_word(struct st_isa *isa, const char *word, size_t length)
{
    for (size_t at = 0; at < length; at++) {
        int letter = tolower((unsigned char)word[at]);
        if (letter == 'z' || letter == 'x' || (letter == 's' && length - at > strlen("su"))) {
            add_extension(isa, word + at, without_version(word + at, length - at));
            return;
        }
        bool is_version =
            isdigit(letter) || (letter == 'p' && isdigit((unsigned char)word[at - 1]));
        if (!is_version) {
            add_extension(isa, word + at, 1);
        }
    }
}

bool st_isa_parse(const char *text, unsigned xlen, struct st_isa *isa, struct st_error *err)
{
    static const char alphabet[] = "abcdefghijklmnopqrstuvwxyz"
                                   "ABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_";
    *isa = (struct st_isa){.by_default = EVERYTHING, .xlen = xlen};
    if (!text) {
        return true;
    }

    const char *base = xlen == 32 ? "rv32" : "rv64";
    size_t start = strlen(base);
    if (strncasecmp(text, base, start) != 0 || !text[start] || !strchr("iegIEG", text[start]) ||
        text[strspn(text, alphabet)]) {
        return st_fail(err, "'%s' is no ISA string of RV%u, as %simac_zicsr is", text, xlen, base);
    }

    isa->is_complete = true;
    for (const char *word = text + start; *word; word += strspn(word, "_")) {
        size_t length = strcspn(word, "_");
        add_word(isa, word, length);
        word += length;
    }
    isa->by_default = isa->present | IMPLIED;

    /* An extension that the model does not know may bring some of those that it does. */
    isa->absent = isa->is_complete ? EVERYTHING & ~(isa->by_default | BEHAVIOURS) : 0;
    return true;
}

uint64_t st_isa_misa(const struct st_isa *isa)
{
    uint64_t misa = isa->xlen == 32 ? (uint64_t)1 << 30 : (uint64_t)2 << 62;
    for (size_t i = 0; i < ST_COUNT(names); i++) {
        char letter = names[i].name[0];
        bool is_there = letter == 'e' ? !(isa->by_default & ST_EXT_I)
                                      : (names[i].extensions & ~isa->by_default) == 0;
        if (!names[i].name[1] && letter != 'g' && is_there) {
            misa |= 1U << (letter - 'a');
        }
    }
    return misa;
}

void st_put_extensions(struct st_buffer *out, uint32_t extensions)
{
    for (unsigned i = 0, count = 0; extensions >> i; i++) {
        if (extensions >> i & 1) {
            st_put(out, count++ == 0 ? "" : extensions >> i > 1 ? ", " : " and ");
            st_put(out, names[i].name);
        }
    }
}
