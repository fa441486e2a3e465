#include "tools/crash/log/keywords.h"

#include <ctype.h>
#include <strings.h>

/* Two characters without their case. Some others share a place with them, which costs only time. */
ST_INLINE unsigned pair_at(const char *text)
{
    unsigned pair = st_load16(text, false) & 0x5f5f;
    return (pair & 0x7f) | pair >> 8 << 7;
}

static size_t rarity(char character)
{
    static const char by_frequency[] = " 0e12t:aoinrs-3456789.lcdu/mp=hf\"gb_,[]wyvk()x";
    const char *found = strchr(by_frequency, tolower((unsigned char)character));
    return found ? (size_t)(found - by_frequency) : sizeof by_frequency;
}

void st_keywords_add(struct st_keywords *keywords, struct st_slice text, uint64_t mask)
{
    for (unsigned number = 1; number <= keywords->count; number++) {
        if (st_slice_equal(keywords->list[number].text, text)) {
            keywords->list[number].mask |= mask;
            return;
        }
    }

    assert(text.length >= 2 && keywords->count < ST_MOST_KEYWORDS);
    size_t best = 0;
    for (size_t at = 1; at + 1 < text.length; at++) {
        if (rarity(text.text[at]) + rarity(text.text[at + 1]) >
            rarity(text.text[best]) + rarity(text.text[best + 1])) {
            best = at;
        }
    }
    uint8_t *first = &keywords->first[pair_at(text.text + best)];
    keywords->list[++keywords->count] = (struct st_keyword){text, best, mask, *first};
    *first = keywords->count;
}

uint64_t st_keywords_in(const struct st_keywords *keywords, struct st_slice line)
{
    uint64_t mask = 0;
    for (size_t at = 0; at + 1 < line.length; at++) {
        for (unsigned number = keywords->first[pair_at(line.text + at)]; ST_UNLIKELY(number);) {
            const struct st_keyword *keyword = &keywords->list[number];
            size_t start = at - keyword->pair_offset;
            size_t last = keyword->text.length - 1;
            if (st_fits(start, keyword->text.length, line.length) &&
                ((line.text[start] ^ keyword->text.text[0]) & ~' ') == 0 &&
                ((line.text[start + last] ^ keyword->text.text[last]) & ~' ') == 0 &&
                strncasecmp(line.text + start, keyword->text.text, last + 1) == 0) {
                mask |= keyword->mask;
            }
            number = keyword->next;
        }
    }
    return mask;
}
