ENTRY(_start)

/* The kernel chooses the address. It relocates the pointers among the constants too. */
SECTIONS {
    . = 0x1000;
    .text : { *(.text .text.*) }
    . = ALIGN(4096);
    .rela.dyn : { *(.rela.dyn) }
    .dynsym : { *(.dynsym) }
    .dynstr : { *(.dynstr) }
    .hash : { *(.hash) }
    .gnu.hash : { *(.gnu.hash) }
    .eh_frame : { *(.eh_frame) }
    .rodata : { *(.rodata .rodata.* .srodata .srodata.*) }
    . = ALIGN(4096);
    .dynamic : { *(.dynamic) }
    .data : { *(.data .data.* .sdata .sdata.*) }
    .got : { *(.got) }
    .bss : { *(.bss .bss.* .sbss .sbss.*) }
}
