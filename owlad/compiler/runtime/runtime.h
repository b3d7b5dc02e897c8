/* What jit's C backend adds to a graph's code: threads, and ways to reach Python and NumPy's memory. */

#include <pthread.h>
#include <stdarg.h>

/* Item i of a list, and its data if it is an array. Python checks both offsets before it relies on them. */
#define OWLAD_ITEM(list, i) ((*(char ***)((char *)(list) + OWLAD_ITEMS))[i])
#define OWLAD_DATA(list, i) (*(void **)(OWLAD_ITEM(list, i) + OWLAD_ARRAY_DATA))

#define OWLAD_RARELY(condition) __builtin_expect(condition, 0)

/* Code that runs straight through, once, is optimised less if there is much of it. */
#define OWLAD_HOT __attribute__((noinline))
#if OWLAD_COLD_LEVEL == 0 && defined(__clang__)
#define OWLAD_COLD __attribute__((noinline, optnone))
#elif OWLAD_COLD_LEVEL == 0
#define OWLAD_COLD __attribute__((noinline, optimize("O0")))
#elif OWLAD_COLD_LEVEL == 1 && !defined(__clang__)
#define OWLAD_COLD __attribute__((noinline, optimize("O1")))
#else
#define OWLAD_COLD __attribute__((noinline))
#endif

/* jit builds with -ffp-contract=off, so a plain product is never fused with a sum. */
#define OWLAD_MUL(a, b) ((a) * (b))
#define OWLAD_MULF(a, b) ((a) * (b))

double jn(int, double), yn(int, double);

/* Functions of Python's C API. Their addresses are filled in on loading, so no header or library is needed. */
struct {
    void *(*save_thread)(void);
    void (*restore_thread)(void *);
    void *(*build_value)(const char *, va_list);
    void *(*call_object)(void *, void *);
    void (*drop)(void *);
} owlad_api = {0};

struct owlad_python {
    void *memory, *callbacks, *thread;
};

/* Take the GIL, and run a callback. The result is 1 if it raised an error, which stays set. */
static int owlad_call(struct owlad_python *python, long callback, const char *format, ...)
{
    va_list values;
    owlad_api.restore_thread(python->thread);
    va_start(values, format);
    void *arguments = owlad_api.build_value(format, values);
    va_end(values);
    void *result = arguments ? owlad_api.call_object(OWLAD_ITEM(python->callbacks, callback), arguments) : 0;
    owlad_api.drop(arguments);
    owlad_api.drop(result);
    python->thread = owlad_api.save_thread();
    return !result;
}

static int owlad_main(struct owlad_python *python);

int owlad_run(void *memory, void *callbacks)
{
    struct owlad_python python = {memory, callbacks, owlad_api.save_thread()};
    int status = owlad_main(&python);
    owlad_api.restore_thread(python.thread);
    return status;
}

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
    if (useful == 1 || owlad_threads == 1) {
        /* Each stage begins where the last one ended, since that part of its arrays is still in cache. */
        static __thread int backwards;
        int reverse = backwards = !backwards;
        for (long i = 0; i < parts; i++)
            part(arguments, reverse ? parts - 1 - i : i);
        return;
    }
    while (started + 1 < owlad_threads && started + 1 < useful && started < 64
           && !pthread_create(&helpers[started], 0, owlad_worker, &job))
        started++;
    owlad_worker(&job);
    while (started)
        pthread_join(helpers[--started], 0);
}
