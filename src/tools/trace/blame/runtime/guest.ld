/* The zeroed data is in the image, since an emulator may fill its RAM with anything. */
ENTRY(_start)
SECTIONS
{
    . = blame_base;
    .text : { KEEP(*(.blame_entry)) *(.text .text.*) }
    .data : {
        *(.rodata .rodata.* .srodata .srodata.* .data .data.* .sdata .sdata.* .got .got.*)
        *(.sbss .sbss.* .bss .bss.* COMMON)
    }
    /DISCARD/ : { *(.eh_frame .note.*) }

    /* The stack grows down from where the heap starts. */
    blame_heap = ALIGN(4096) + 0x800000;
}
