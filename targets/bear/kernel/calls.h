/* SPDX-License-Identifier: MIT */
/* What the kernel and its processes agree on. shell.py mirrors the sizes. */

/* A program's image is a constant of this size, and then its code, which runs at any address. */
#define CONSTANT_SIZE 32
#define BLOCK_SIZE 16

/* `svc` takes one of these in r0, and arguments in r1 and r2. It answers in r0. */
#define CALL_WAIT 0       /* hand in a job's result, and sleep until the next job */
#define CALL_HEAP_READ 1  /* decrypt the block at r1 into the stack at r2 */
#define CALL_HEAP_WRITE 2 /* the reverse */
