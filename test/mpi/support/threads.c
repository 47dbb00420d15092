#include "threads.h"

#include "check.h"

#include <pthread.h>

/* libc gives back the pages of a stack of its own as the thread ends. That runs the release hooks
 * when TSan has already let go of the thread. */
enum { STACK_BYTES = 4 << 20 };

struct task {
    pthread_t handle;
    void *stack;
    void (*run)(int thread);
    int thread;
};

static void *run_task(void *argument)
{
    const struct task *task = argument;
    task->run(task->thread);
    return NULL;
}

void in_threads(int count, void (*run)(int thread))
{
    struct task *tasks = allocate(count * sizeof *tasks);
    for (int i = 0; i < count; i++) {
        tasks[i] =
            (struct task){.run = run, .thread = i, .stack = aligned_alloc(4096, STACK_BYTES)};
        pthread_attr_t attributes;
        pthread_attr_init(&attributes);
        EXPECT(pthread_attr_setstack(&attributes, tasks[i].stack, STACK_BYTES), 0);
        EXPECT(pthread_create(&tasks[i].handle, &attributes, run_task, &tasks[i]), 0);
        pthread_attr_destroy(&attributes);
    }
    for (int i = 0; i < count; i++) {
        pthread_join(tasks[i].handle, NULL);
        free(tasks[i].stack);
    }
    free(tasks);
}
