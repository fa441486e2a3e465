/* An instruction of any machine, as far as it tells where control goes. */
#pragma once

#include "base/cursor.h"

/* The most instructions from the one that has a jump table's address to its jump. */
#define ST_JUMP_TABLE_REACH 8

#define ST_CASE_BASE 4

enum st_flow {
    ST_FLOW_NEXT,
    ST_FLOW_CALL,
    ST_FLOW_BRANCH,
    ST_FLOW_JUMP,
    ST_FLOW_SWITCH,  /* through a table of places in the same function */
    ST_FLOW_ONWARDS, /* through a register or memory: a tail call, for all that we know */
    ST_FLOW_RETURN,
    ST_FLOW_TRAP,
};

struct st_instruction {
    uint64_t elf_addr;

    /* Where it goes; or for ST_FLOW_NEXT and ST_FLOW_SWITCH an address that it uses. Or 0. */
    uint64_t target;
    uint8_t size;
    uint8_t flow;         /* an enum st_flow */
    bool is_through_slot; /* `target` holds the address that it goes to */
    bool loads_byte;      /* from a register plus `offset` */
    bool stores_byte;     /* likewise */
    uint8_t base;         /* that register's DWARF number */
    int32_t offset;

    /*
     * Of a switch whose table follows it, as in Thumb code: the size of an entry. That is half the
     * distance from ST_CASE_BASE bytes past the switch's start to a case.
     */
    uint8_t case_size;
};

/* What a decoder remembers from one instruction of a function to the next. It begins as zeros. */
struct st_instruction_history {
    /* How many more instructions may come before a jump that is still taken for a switch. */
    unsigned sum_reach;   /* after one that adds two registers */
    unsigned table_reach; /* after one that computes an address */

    uint64_t uppers[64]; /* RISC-V: for each register what lui or auipc has put there, or 0 */

    /* Thumb */
    uint8_t conditional_count; /* the instructions that are left of an IT block */
    uint8_t load_size;         /* of the last load of less than a word */
    bool has_branched;
    struct st_register_sum {
        bool is_known;
        uint8_t base;
        int32_t offset;
    } sums[16]; /* what each register was last given, if that was another plus a constant */
};

/*
 * A tail call goes to an address as it was loaded, and a switch to the sum of a table's address and
 * an offset from that table. This turns the one into the other, if `reach` instructions with no
 * jump among them have such a sum, and with `needs_table` also that address.
 */
ST_INLINE void st_recognize_switch(struct st_instruction_history *history, bool is_sum,
                                   unsigned reach, bool needs_table, struct st_instruction *out)
{
    if (out->flow == ST_FLOW_ONWARDS && !out->is_through_slot && history->sum_reach &&
        (history->table_reach || !needs_table)) {
        out->flow = ST_FLOW_SWITCH;
    }
    if (out->flow != ST_FLOW_NEXT) {
        history->sum_reach = history->table_reach = 0;
        return;
    }
    history->sum_reach = is_sum ? reach : history->sum_reach - (history->sum_reach > 0);
    history->table_reach = out->target ? reach : history->table_reach - (history->table_reach > 0);
}

/* For st_arch.read_instruction: these decode the one at out->elf_addr. False if there is none. */
bool st_x86_64_instruction(struct st_cursor *in, struct st_instruction_history *history,
                           struct st_instruction *out);
bool st_aarch64_instruction(struct st_cursor *in, struct st_instruction_history *history,
                            struct st_instruction *out);
bool st_thumb_instruction(struct st_cursor *in, struct st_instruction_history *history,
                          struct st_instruction *out);
bool st_riscv32_instruction(struct st_cursor *in, struct st_instruction_history *history,
                            struct st_instruction *out);
bool st_riscv64_instruction(struct st_cursor *in, struct st_instruction_history *history,
                            struct st_instruction *out);
