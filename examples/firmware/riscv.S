/* Start-up for QEMU's RISC-V board, which loads the image into zeroed RAM. It has no C library. */
    .section .start, "ax"
    .global reset, semihost, memcpy, memset
reset:
    la sp, stack_top
    la t0, fault
    csrw mtvec, t0
    li t0, 1 << 13 /* Turn the FPU on */
    csrs mstatus, t0
    call main
    call stop

    .balign 4
fault:
    li a0, 70
    call stop

memcpy:
    add t0, a0, a2
    mv t1, a0
1:  beq t1, t0, 2f
    lbu t2, (a1)
    sb t2, (t1)
    addi a1, a1, 1
    addi t1, t1, 1
    j 1b
2:  ret

memset:
    add t0, a0, a2
1:  beq a0, t0, 2f
    addi t0, t0, -1
    sb a1, (t0)
    j 1b
2:  ret

/* A debugger knows the request by these three instructions, at full length and on one page. */
    .balign 16
    .option norvc
semihost:
    slli zero, zero, 0x1f
    ebreak
    srai zero, zero, 7
    ret
