/* The last owner frees an object. With -DDROP=memory_order_release it may be too early. */
#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>

#ifndef DROP
#define DROP memory_order_acq_rel
#endif

struct document {
    atomic_int owners;
    int pages;
};

static void *reader(void *argument)
{
    struct document *document = argument;
    long pages = document->pages;
    if (atomic_fetch_sub_explicit(&document->owners, 1, DROP) == 1)
        free(document);
    return (void *)pages;
}

int main(void)
{
    struct document *document = malloc(sizeof *document);
    *document = (struct document){.owners = 2, .pages = 7};
    pthread_t other;
    pthread_create(&other, NULL, reader, document);
    reader(document);
    pthread_join(other, NULL);
}
