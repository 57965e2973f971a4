ENTRY(reset)
SECTIONS {
    . = 0x80000000;
    .text : { *(.start) *(.text*) }
    .rodata : { *(.rodata* .srodata*) }
    .data : { *(.data* .sdata*) }
    .bss : { *(.bss* .sbss*) }
    stack_top = 0x80400000;
}
