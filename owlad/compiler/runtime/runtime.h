/* What jit's C backend adds to a graph's code: threads, and a way to reach NumPy's memory. */

#include <pthread.h>

/* The data of item i of a tuple of arrays. Python checks both offsets before it relies on them. */
#define OWLAD_DATA(tuple, i) (*(void **)(((char **)((char *)(tuple) + OWLAD_ITEMS))[i] + OWLAD_ARRAY_DATA))

/* jit builds with -ffp-contract=off, so a plain product is never fused with a sum. */
#define OWLAD_MUL(a, b) ((a) * (b))
#define OWLAD_MULF(a, b) ((a) * (b))

double jn(int, double), yn(int, double);

long owlad_threads = 1;

struct owlad_job {
    void (*part)(void *, long);
    void *arguments;
    long parts, next;
};

static void *owlad_worker(void *shared)
{
    struct owlad_job *job = shared;
    for (long i; (i = __atomic_fetch_add(&job->next, 1, __ATOMIC_RELAXED)) < job->parts;)
        job->part(job->arguments, i);
    return 0;
}

/* The threads end with the loop, so no idle one competes with BLAS's threads or is lost in a fork.
 * The parts do not depend on the number of threads, and so neither does the result. */
static void owlad_in_parallel(void (*part)(void *, long), void *arguments, long parts, long useful)
{
    struct owlad_job job = {part, arguments, parts, 0};
    pthread_t helpers[64];
    long started = 0;
    while (started + 1 < owlad_threads && started + 1 < useful && started < 64
           && !pthread_create(&helpers[started], 0, owlad_worker, &job))
        started++;
    owlad_worker(&job);
    while (started)
        pthread_join(helpers[--started], 0);
}
