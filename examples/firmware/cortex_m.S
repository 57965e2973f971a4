/* Start-up for any Cortex-M. */
    .syntax unified
    .thumb

    .section .vectors, "a"
    .word stack_top, reset, fault, fault

    .text
    .global reset, semihost
    .thumb_func
reset:
#ifdef __ARM_FP
    ldr r0, =0xe000ed88 /* CPACR: turn the FPU on */
    ldr r1, =0xf << 20
    str r1, [r0]
    dsb
    isb
#endif
    ldr r0, =data_start
    ldr r1, =data_in_flash
    ldr r2, =data_bytes
    bl memcpy
    ldr r0, =bss_start
    movs r1, #0
    ldr r2, =bss_bytes
    bl memset
    bl main
    bl stop

    .thumb_func
fault:
    movs r0, #70
    bl stop

    .thumb_func
semihost:
    bkpt 0xab
    bx lr
