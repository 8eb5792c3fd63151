/* Two threads wait at a gate. With -DWAKE=pthread_cond_signal one of them may wait for ever. */
#include <pthread.h>

#ifndef WAKE
#define WAKE pthread_cond_broadcast
#endif

static struct {
    pthread_mutex_t lock;
    pthread_cond_t opened;
    int is_open;
} gate = {PTHREAD_MUTEX_INITIALIZER, PTHREAD_COND_INITIALIZER};

static void *visitor(void *unused)
{
    pthread_mutex_lock(&gate.lock);
    while (!gate.is_open)
        pthread_cond_wait(&gate.opened, &gate.lock);
    pthread_mutex_unlock(&gate.lock);
    return NULL;
}

int main(void)
{
    pthread_t a, b;
    pthread_create(&a, NULL, visitor, NULL);
    pthread_create(&b, NULL, visitor, NULL);
    pthread_mutex_lock(&gate.lock);
    gate.is_open = 1;
    WAKE(&gate.opened);
    pthread_mutex_unlock(&gate.lock);
    pthread_join(a, NULL);
    pthread_join(b, NULL);
}
