/* Run the parts of a stage on several threads. The parts do not depend on their number, and so neither does the result.
 *
 * A team of helpers forms once a call has done enough work to pay for it, and serves one stage after another. It ends
 * before any Python runs, so no idle thread competes with BLAS's threads or is lost in a fork. */

#include <pthread.h>
#include <sched.h>
#include <time.h>

#define OWLAD_MOST_THREADS 64
#define OWLAD_GET(x) __atomic_load_n(&(x), __ATOMIC_SEQ_CST)
#define OWLAD_SET(x, value) __atomic_store_n(&(x), value, __ATOMIC_SEQ_CST)
#define OWLAD_ADD(x, value) __atomic_fetch_add(&(x), value, __ATOMIC_SEQ_CST)

long owlad_threads = 1;

struct owlad_stage {
    void (*part)(void *, long);
    void *arguments;
    long parts, threads, backwards;
    struct {
        long parts, unused[7]; /* Each count has a cache line to itself. */
    } taken[OWLAD_MOST_THREADS];
};

struct owlad_team {
    struct owlad_stage *stage;
    long open; /* The number of the stage that helpers may join; 0 between stages; -1 when they are to end. */
    long inside, stages, work, helpers, arrived;
    pthread_t *threads;
};

/* A thread has the same share of the rows in every stage, and begins at the end where it last stopped, since those are
 * in its cache. Then it takes what is left of the other shares, so no thread waits for one that has not begun. */
static void owlad_take_parts(struct owlad_stage *stage, long own)
{
    for (long k = 0; k < stage->threads; k++) {
        long share = (own + k) % stage->threads;
        long low = stage->parts * share / stage->threads, high = stage->parts * (share + 1) / stage->threads;
        for (long i; (i = OWLAD_ADD(stage->taken[share].parts, 1)) < high - low;)
            stage->part(stage->arguments, stage->backwards ? high - 1 - i : low + i);
    }
}

/* Spin at first, then give way to other threads, and at last sleep. */
static void owlad_wait(long tries)
{
    if (tries > 6000)
        nanosleep(&(struct timespec){0, 20000}, 0);
    else if (tries > 5000)
        sched_yield();
}

static void *owlad_helper(void *shared)
{
    struct owlad_team *team = shared;
    long own = OWLAD_ADD(team->arrived, 1) + 1;
    for (long done = 0, tries = 0, open; (open = OWLAD_GET(team->open)) >= 0; owlad_wait(tries++))
        if (open > done) {
            OWLAD_ADD(team->inside, 1);
            if (OWLAD_GET(team->open) == open && own < team->stage->threads)
                owlad_take_parts(team->stage, own);
            OWLAD_ADD(team->inside, -1);
            done = open, tries = 0;
        }
    return 0;
}

static void owlad_disband(struct owlad_team *team)
{
    if (team->helpers) {
        OWLAD_SET(team->open, -1);
        while (team->helpers)
            pthread_join(team->threads[--team->helpers], 0);
    }
    team->open = team->work = team->arrived = 0;
}

/* `useful` is the most threads that this stage has work for. */
static void owlad_in_parallel(
    struct owlad_team *team, void (*part)(void *, long), void *arguments, long parts, long useful, long work)
{
    long backwards = team->stages++ % 2;
    team->work += work;
    useful = useful < owlad_threads ? useful : owlad_threads;
    while (team->helpers + 1 < useful && team->helpers + 1 < OWLAD_MOST_THREADS
           && team->helpers < team->work / OWLAD_WORK_PER_THREAD
           && !pthread_create(&team->threads[team->helpers], 0, owlad_helper, team))
        team->helpers++;
    if (useful == 1 || !team->helpers) {
        for (long i = 0; i < parts; i++)
            part(arguments, backwards ? parts - 1 - i : i);
        return;
    }
    struct owlad_stage stage = {part, arguments, parts, useful > team->helpers ? team->helpers + 1 : useful, backwards};
    team->stage = &stage;
    OWLAD_SET(team->open, team->stages);
    owlad_take_parts(&stage, 0);
    OWLAD_SET(team->open, 0);
    for (long tries = 0; OWLAD_GET(team->inside); tries++)
        owlad_wait(tries);
}
