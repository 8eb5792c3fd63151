/* A test-and-set lock. -DUNLOCK=memory_order_relaxed breaks it. */
#include <assert.h>
#include <pthread.h>
#include <stdatomic.h>

#ifndef UNLOCK
#define UNLOCK memory_order_release
#endif

static atomic_int held;
static int total;

static void *worker(void *unused)
{
    while (atomic_exchange_explicit(&held, 1, memory_order_acquire))
        ;
    total++;
    atomic_store_explicit(&held, 0, UNLOCK);
    return NULL;
}

int main(void)
{
    pthread_t threads[2];
    for (int i = 0; i < 2; i++)
        pthread_create(&threads[i], NULL, worker, NULL);
    for (int i = 0; i < 2; i++)
        pthread_join(threads[i], NULL);
    assert(total == 2);
}
