/* Running a function on several threads. */
#ifndef ORIEL_TEST_THREADS_H
#define ORIEL_TEST_THREADS_H

/* Calls `run` with each number below `count`, all at once, and waits for them. */
void in_threads(int count, void (*run)(int thread));

#endif
