/* Exception frames as the ARMv7-M manual lays them out (B1.5.6 to B1.5.8), and Thumb's flow. */
#include "unit.h"

#include "arch/arm/cortex_m.h"
#include "arch/instruction.h"

#define MAIN_STACK 0x20000100
#define PROCESS_STACK (MAIN_STACK + 0x20)
#define THUMB_STATE 0x01000000
#define ALIGNED 0x200

static uint32_t ram[16];

static enum st_exception_frame undo(uint32_t exc_return, uint32_t status, bool has_psp,
                                    struct st_registers *registers)
{
    for (uint32_t i = 0; i < ST_COUNT(ram); i++) {
        ram[i] = htole32(i % 8 == 7 ? status : 0x100 + 2 * i);
    }
    *registers = (struct st_registers){.pc = exc_return};
    st_register_set(registers, st_arch_arm.sp, MAIN_STACK);
    if (has_psp) {
        st_register_set(registers, ST_ARM_PSP, PROCESS_STACK);
    }
    assert_true(st_is_exception_return(&st_arch_arm, exc_return));
    return st_undo_exception(&(struct st_memory){MAIN_STACK, sizeof ram, (uint8_t *)ram},
                             registers);
}

static void each_kind_of_frame_is_undone(void **state)
{
    static const struct {
        uint32_t exc_return, status, pc, sp;
    } cases[] = {
        {0xfffffff9, THUMB_STATE, 0x10c, MAIN_STACK + 0x20},
        {0xfffffff1, THUMB_STATE | ALIGNED, 0x10c, MAIN_STACK + 0x24},
        {0xffffffe9, THUMB_STATE, 0x10c, MAIN_STACK + 0x68},
        {0xfffffffd, THUMB_STATE, 0x11c, PROCESS_STACK + 0x20},
        {0xffffffbc, THUMB_STATE, 0x11c, PROCESS_STACK + 0x20}, /* ARMv8-M, non-secure */
    };
    (void)state;
    for (size_t i = 0; i < ST_COUNT(cases); i++) {
        struct st_registers registers;
        assert_int_equal(undo(cases[i].exc_return, cases[i].status, true, &registers),
                         ST_EXCEPTION_UNDONE);
        assert_int_equal(registers.pc, cases[i].pc);
        assert_int_equal(registers.values[st_arch_arm.link], cases[i].pc - 2);
        assert_int_equal(registers.values[st_arch_arm.sp], cases[i].sp);
    }
}

static void no_frame_is_guessed(void **state)
{
    struct st_registers registers;
    (void)state;
    assert_int_equal(undo(0xfffffffd, THUMB_STATE, false, &registers), ST_EXCEPTION_ELSEWHERE);
    assert_int_equal(undo(0xffffffd8, THUMB_STATE, true, &registers), ST_EXCEPTION_ELSEWHERE);
    assert_int_equal(undo(0xfffffff9, 0, true, &registers), ST_EXCEPTION_NONE);
    assert_false(st_is_exception_return(&st_arch_arm, 0xffffffff)); /* the lr at reset */
    assert_false(st_is_exception_return(&st_arch_i386, 0xfffffff9));
}

static struct st_instruction last_of(const uint16_t *halves, size_t count)
{
    uint16_t code[8 + ST_SLACK] = {0};
    for (size_t i = 0; i < count; i++) {
        code[i] = htole16(halves[i]);
    }
    struct st_cursor in = st_cursor_over(code, count * sizeof *code, false);
    struct st_instruction_history history = {0};
    struct st_instruction last = {0};
    while (st_cursor_left(&in) > 0) {
        last = (struct st_instruction){.elf_addr = last.elf_addr + last.size};
        assert_true(st_thumb_instruction(&in, &history, &last));
    }
    return last;
}

#define LAST_OF(...) last_of((uint16_t[]){__VA_ARGS__}, sizeof((uint16_t[]){__VA_ARGS__}) / 2)

static void a_large_offset_is_put_together(void **state)
{
    (void)state;

    /* movs r0, #52; ldrb r0, [r4, r0] */
    struct st_instruction load = LAST_OF(0x2034, 0x5c20);
    assert_true(load.loads_byte && load.base == 4 && load.offset == 52);

    /* mov r5, r4; adds r5, #48; ldrb r0, [r5, #4] */
    load = LAST_OF(0x4625, 0x3530, 0x7928);
    assert_true(load.loads_byte && load.base == 4 && load.offset == 52);

    /* The same with `movs r4, #0` before the load, and the first with a `beq` there. */
    load = LAST_OF(0x4625, 0x3530, 0x2400, 0x7928);
    assert_true(load.base == 5 && load.offset == 4);
    assert_false(LAST_OF(0x2034, 0xd001, 0x5c20).loads_byte);
}

static void a_conditional_return_is_no_return(void **state)
{
    (void)state;
    assert_int_equal(LAST_OF(0xbd10).flow, ST_FLOW_RETURN);         /* pop {r4, pc} */
    assert_int_equal(LAST_OF(0xbf08, 0xbd10).flow, ST_FLOW_BRANCH); /* after `it eq` */
    assert_int_equal(LAST_OF(0xbf08, 0x2000, 0xbd10).flow, ST_FLOW_RETURN);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(each_kind_of_frame_is_undone),
        cmocka_unit_test(no_frame_is_guessed),
        cmocka_unit_test(a_large_offset_is_put_together),
        cmocka_unit_test(a_conditional_return_is_no_return),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
