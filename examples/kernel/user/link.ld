ENTRY(_start)

/* Every program is linked at the same address. */
SECTIONS {
    . = 0x40000000;
    .text : { *(.text .text.*) }
    .rodata : ALIGN(4096) { *(.rodata .rodata.* .srodata .srodata.*) }
    .eh_frame : { *(.eh_frame) }
    . = ALIGN(4096);
    .data : { *(.data .data.* .sdata .sdata.*) }
    .bss : { *(.bss .bss.* .sbss .sbss.*) }
}
