ENTRY(_start)
SECTIONS
{
    . = 0x80000000;
    .text : { *(.start) *(.text .text.*) }
    .rodata : { *(.rodata .rodata.* .srodata .srodata.*) }
    stack_top = ALIGN(16) + 0x10000;
}
