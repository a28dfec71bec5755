# SPDX-License-Identifier: GPL-2.0
# The objects that a target's Kbuild links in.
cpukey-core := device.o holder.o kdf.o nmi-stack.o queue.o sha256.o source.o stage.o
cpukey-cipher := cipher.o aes-cbc.o aes-xts.o
ccflags-y := -Werror
ccflags-y += $(if $(shell grep '^struct syscore {' $(srctree)/include/linux/syscore_ops.h),-DHAVE_STRUCT_SYSCORE)
