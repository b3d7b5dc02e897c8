/* What jit's C backend adds to a graph's code, after threads.h: ways to reach Python and NumPy's memory. */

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
    struct owlad_team *team;
};

/* Take the GIL, and run a callback. The result is 1 if it raised an error, which stays set. */
static int owlad_call(struct owlad_python *python, long callback, const char *format, ...)
{
    va_list values;
    owlad_disband(python->team);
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
    pthread_t threads[OWLAD_MOST_THREADS];
    struct owlad_team team = {.threads = threads};
    struct owlad_python python = {memory, callbacks, owlad_api.save_thread(), &team};
    int status = owlad_main(&python);
    owlad_disband(&team);
    owlad_api.restore_thread(python.thread);
    return status;
}
