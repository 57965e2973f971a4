MEMORY {
    FLASH (rx) : ORIGIN = 0, LENGTH = 4M
    RAM (rw) : ORIGIN = 0x20000000, LENGTH = DEFINED(RAM_BYTES) ? RAM_BYTES : 4M
}
ENTRY(reset)
SECTIONS {
    .text : { KEEP(*(.vectors)) *(.text*) } > FLASH
    .rodata : { *(.rodata*) } > FLASH
    .ARM.exidx : { *(.ARM.exidx*) } > FLASH
    .data : { data_start = .; *(.data*) } > RAM AT > FLASH
    .bss (NOLOAD) : { bss_start = .; *(.bss*) } > RAM
    .weights : { *(.weights) } /* In external flash, on a board that gives it an address */
    data_in_flash = LOADADDR(.data);
    data_bytes = SIZEOF(.data);
    bss_bytes = SIZEOF(.bss);
    stack_top = ORIGIN(RAM) + LENGTH(RAM);
}
