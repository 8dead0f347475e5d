/* Races of plain loads and stores, and misuses of freed memory. The argument picks one. */
#include <assert.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/random.h>

static volatile int width, height, wants[2], turn, guarded;
static int hits, *volatile target = &hits;
static atomic_int sold;
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static long *listed;
static unsigned char drawn;

static void *count(void *_) { hits++; return 0; }

static void *count_far(void *_) {
    for (int turn = 0; turn < 3000000; turn++) guarded++;
    return 0;
}

static void *sell(void *_) {
    atomic_store_explicit(&sold, atomic_load(&sold) + 1, memory_order_release);
    return 0;
}

static void *resize(void *is_writer) {
    if (is_writer) {
        width = 4;
        height = 4;
    } else {
        int h = height, w = width;
        assert(w == h);
    }
    return 0;
}

/* Its second load is made only if it runs before its parent goes on. */
static void *follow(void *_) {
    if (target)
        *target = 1;
    return 0;
}

/* Only one run in four loads the pointer twice. */
static void *seldom_follow(void *_) {
    if (drawn % 4 != 2) return target;
    if (target) *target = 2;
    return 0;
}

static void withdraw(void *(*body)(void *)) {
    pthread_t thread;
    pthread_create(&thread, 0, body, 0);
    target = 0;
    pthread_join(thread, 0);
}

static void *publish(void *is_reaper) {
    volatile long *record = is_reaper ? 0 : calloc(8, sizeof *record);
    pthread_mutex_lock(&lock);
    if (is_reaper) free(listed); else listed = (long *)record;
    pthread_mutex_unlock(&lock);
    if (record) record[5] = 1;
    return 0;
}

/* Peterson's lock is correct while memory is sequentially consistent. */
static void *take_turns(void *second) {
    int own = second != 0;
    wants[own] = 1;
    turn = own;
    while (wants[!own] && turn == own) {}
    guarded = guarded + 1;
    wants[own] = 0;
    return 0;
}

/* Every way to allocate, where libc itself resizes and frees some of the blocks. */
static void *allocate(void *_) {
    char *text = strdup("grow"), *line = malloc(2), *aligned = aligned_alloc(256, 256);
    for (size_t size = 8; size < 1 << 20; size *= 3) assert(!strcmp(text = realloc(text, size), "grow"));
    size_t room = 2;
    FILE *file = fmemopen("a line that is longer than its room\n", 36, "r");
    assert(getline(&line, &room, file) == 36 && (size_t)aligned % 256 == 0);
    fclose(file), free(line), free(text), free(aligned), free(calloc(1, 1 << 20));
    return 0;
}

static void two(void *(*body)(void *)) {
    pthread_t threads[2];
    for (long id = 0; id < 2; id++) pthread_create(&threads[id], 0, body, (void *)id);
    for (int id = 0; id < 2; id++) pthread_join(threads[id], 0);
}

int main(int _, char **arguments) {
    const char *name = arguments[1];
    if (!strcmp(name, "increment")) { two(count); assert(hits == 2); }
    if (!strcmp(name, "long")) { two(count_far); assert(guarded == 6000000); }
    if (!strcmp(name, "atomics")) { two(sell); assert(sold == 2); }
    if (!strcmp(name, "pair")) two(resize);
    if (!strcmp(name, "parent")) withdraw(follow);
    if (!strcmp(name, "rare-path")) { getrandom(&drawn, 1, 0); withdraw(seldom_follow); }
    if (!strcmp(name, "use-after-free")) two(publish);
    if (!strcmp(name, "sound")) { two(take_turns); two(allocate); assert(guarded == 2); }
}
