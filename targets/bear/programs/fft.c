// SPDX-License-Identifier: MIT
/*
 * An in-place radix-2 FFT over two heap arrays of floats, the real and the imaginary parts.
 * At most four of their 16-byte blocks are in the clear at a time, on the stack.
 *
 * A job is the number of points, a power of two from 4 to 32,768, plus the phases to run.
 */
#include "program.h"

#define ARRAY_SIZE (128 * 1024)
#define POINTS 0xffff
#define FILL 0x10000
#define REVERSE_BITS 0x20000
#define BUTTERFLIES 0x40000

/* Four neighbouring points. */
struct points {
	union block real, imaginary;
};

static uint32_t block_of(uint32_t array, uint32_t index)
{
	return array + index / 4 * BLOCK_SIZE;
}

static void read_points(uint32_t heap, uint32_t index, struct points *points)
{
	heap_read(block_of(heap, index), &points->real);
	heap_read(block_of(heap + ARRAY_SIZE, index), &points->imaginary);
}

static void write_points(uint32_t heap, uint32_t index, const struct points *points)
{
	heap_write(block_of(heap, index), &points->real);
	heap_write(block_of(heap + ARRAY_SIZE, index), &points->imaginary);
}

static void fill(uint32_t heap, uint32_t count, const uint32_t *constant, struct points *a)
{
	for (uint32_t i = 0; i < count; i++) {
		uint32_t word = scramble(constant[i % CONSTANT_WORDS] + i);

		a->real.samples[i % 4] = (float)(int32_t)word;
		a->imaginary.samples[i % 4] = (float)(int32_t)scramble(word);
		if (i % 4 == 3)
			write_points(heap, i, a);
	}
}

static void swap(float *a, float *b)
{
	float first = *a;

	*a = *b;
	*b = first;
}

static void reverse_bits(uint32_t heap, uint32_t count, struct points *a, struct points *b)
{
	for (uint32_t i = 0; i < count; i++) {
		uint32_t j;

		__asm__("rbit %0, %1" : "=r"(j) : "r"(i << (__builtin_clz(count) + 1)));
		if (j <= i)
			continue;

		struct points *other = i / 4 == j / 4 ? a : b;

		read_points(heap, i, a);
		if (other != a)
			read_points(heap, j, other);
		swap(&a->real.samples[i % 4], &other->real.samples[j % 4]);
		swap(&a->imaginary.samples[i % 4], &other->imaginary.samples[j % 4]);
		write_points(heap, i, a);
		if (other != a)
			write_points(heap, j, other);
	}
}

static inline void butterfly(struct points *a, unsigned int i, struct points *b, unsigned int j,
			     float cosine, float sine)
{
	float real = cosine * b->real.samples[j] + sine * b->imaginary.samples[j];
	float imaginary = cosine * b->imaginary.samples[j] - sine * b->real.samples[j];

	b->real.samples[j] = a->real.samples[i] - real;
	b->imaginary.samples[j] = a->imaginary.samples[i] - imaginary;
	a->real.samples[i] += real;
	a->imaginary.samples[i] += imaginary;
}

static void butterflies(uint32_t heap, uint32_t count, struct points *a, struct points *b)
{
	/* The first two stages stay within a block. */
	for (uint32_t i = 0; i < count; i += 4) {
		read_points(heap, i, a);
		butterfly(a, 0, a, 1, 1, 0);
		butterfly(a, 2, a, 3, 1, 0);
		butterfly(a, 0, a, 2, 1, 0);
		butterfly(a, 1, a, 3, 0, 1);
		write_points(heap, i, a);
	}

	/* Each stage's step is half the angle of the last, which began at a right angle. */
	double step_cosine = 0, step_sine = 1;

	for (uint32_t half = 4; half < count; half *= 2) {
		step_cosine = __builtin_sqrt((1 + step_cosine) / 2);
		step_sine /= 2 * step_cosine;
		for (uint32_t group = 0; group < count; group += 2 * half) {
			double cosine = 1, sine = 0;

			for (uint32_t i = group; i < group + half; i += 4) {
				read_points(heap, i, a);
				read_points(heap, i + half, b);
				for (unsigned int k = 0; k < 4; k++) {
					double turned = cosine * step_cosine - sine * step_sine;

					butterfly(a, k, b, k, cosine, sine);
					sine = sine * step_cosine + cosine * step_sine;
					cosine = turned;
				}
				write_points(heap, i, a);
				write_points(heap, i + half, b);
			}
		}
	}
}

START(fft)
{
	struct points a, b;

	for (;; job = await_job(0)) {
		if (job & FILL)
			fill(heap, job & POINTS, constant, &b);
		if (job & REVERSE_BITS)
			reverse_bits(heap, job & POINTS, &a, &b);
		if (job & BUTTERFLIES)
			butterflies(heap, job & POINTS, &a, &b);
	}
}
