/* Enough of CUDA to run generated kernels on the CPU, one thread after another.
 *
 * The threads run last first, and on a small grid, so that a kernel which relies on their order,
 * or does not stride, gives wrong numbers. */

#pragma once

#include <stdlib.h>
#include <string.h>

#define __global__
#define __device__

static struct { unsigned x; } blockIdx, threadIdx, blockDim = {3}, gridDim = {2};

#define OWLAD_LAUNCH(kernel, blocks, threads, ...) \
    for (blockIdx.x = gridDim.x; blockIdx.x--;) for (threadIdx.x = blockDim.x; threadIdx.x--;) kernel(__VA_ARGS__)

typedef int cudaError_t;
enum { cudaSuccess, cudaErrorMemoryAllocation = 2 };
enum { cudaMemcpyHostToDevice, cudaMemcpyDeviceToHost };

/* A test may make the allocation with a given number fail. As in CUDA, that stays the last error until it is read. */
#ifndef FAILING_ALLOCATION
#define FAILING_ALLOCATION 0
#endif
static int allocations;
static cudaError_t last_error;

static cudaError_t cudaMalloc(void **memory, size_t size)
{
    if (++allocations == FAILING_ALLOCATION)
        return last_error = cudaErrorMemoryAllocation;
    return !memset(*memory = malloc(size + 1), 0xff, size);
}

static cudaError_t cudaGetLastError()
{
    cudaError_t error = last_error;
    last_error = cudaSuccess;
    return error;
}

static cudaError_t cudaMemcpy(void *to, const void *from, size_t size, int) { return !memcpy(to, from, size); }
static void cudaFree(void *memory) { free(memory); }
