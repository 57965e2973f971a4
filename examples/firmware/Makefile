# make run [BOARD=cortex-m4f|cortex-m0|cortex-m3|cortex-m55|riscv32]
BOARD = cortex-m4f
ONNXCC ?= onnxcc
MODEL = ../digits/model.onnx
OPTIONS = --selftest --max-ram 32K --max-flash 192K
SOURCES = main.c sample.S
BUILD = build/$(BOARD)

ifeq ($(BOARD),cortex-m4f)
CPU = cortex-m4
START = cortex_m
COMPILE = arm-none-eabi-gcc -mthumb -mcpu=cortex-m4 -mfpu=fpv4-sp-d16 -mfloat-abi=hard -nostartfiles
EMULATE = qemu-system-arm -M mps2-an386
else ifeq ($(BOARD),cortex-m0)
CPU = cortex-m0
START = cortex_m
COMPILE = arm-none-eabi-gcc -mthumb -mcpu=cortex-m0 -nostartfiles
# The micro:bit is QEMU's only Cortex-M0, and gets more memory than it really has.
EMULATE = qemu-system-arm -M microbit -global nrf51-soc.sram-size=4194304 \
	-global nrf51-soc.flash-size=4194304
else ifeq ($(BOARD),cortex-m3)
CPU = cortex-m3
START = cortex_m
COMPILE = arm-none-eabi-gcc -mthumb -mcpu=cortex-m3 -nostartfiles
EMULATE = qemu-system-arm -M mps2-an385
else ifeq ($(BOARD),cortex-m55)
CPU = cortex-m55
START = cortex_m
COMPILE = arm-none-eabi-gcc -mthumb -mcpu=cortex-m55 -mfloat-abi=hard -nostartfiles \
	-Wl,--defsym=RAM_BYTES=512K -Wl,--section-start=.weights=0x28000000 \
	'-DMODEL_WEIGHTS_SECTION=".weights"'
EMULATE = qemu-system-arm -M mps3-an547
else ifeq ($(BOARD),riscv32)
CPU = rv32imafc
START = riscv
COMPILE = clang-19 --target=riscv32-unknown-elf -march=rv32imafc_zicsr -mabi=ilp32f \
	-mcmodel=medany -ffreestanding -nostdlib -fuse-ld=lld
EMULATE = qemu-system-riscv32 -M virt -bios none
else
$(error BOARD must be cortex-m4f, cortex-m0, cortex-m3, cortex-m55 or riscv32)
endif

OPTIMIZE = -O2
CFLAGS = $(OPTIMIZE) -std=c99 -Wall -Wextra -Wpedantic -Wconversion -Werror

$(BUILD)/firmware.elf: $(BUILD)/model.c $(SOURCES) console.c board.h $(START).S $(START).ld
	$(COMPILE) $(CFLAGS) -I. -I$(BUILD) -T $(START).ld $(filter %.c %.S,$^) -o $@

$(BUILD)/model.c: $(MODEL)
	mkdir -p $(BUILD)
	$(ONNXCC) $(MODEL) -o $@ --cpu $(CPU) $(OPTIONS)

# With -icount, each instruction takes one nanosecond of the board's time.
run: $(BUILD)/firmware.elf
	$(EMULATE) -display none -serial none -monitor none -nic none -kernel $< \
		-icount shift=0,align=off,sleep=off -chardev stdio,id=console \
		-semihosting-config enable=on,target=native,chardev=console

.PHONY: run
