/* Ending the job. */
#ifndef STRICT_FATAL_H
#define STRICT_FATAL_H

/** Print the message and exit, whereupon mpirun ends the other ranks. Any thread, any lock held. */
__attribute__((format(printf, 1, 2))) _Noreturn void strict_fatal(const char *format, ...);

#endif /* STRICT_FATAL_H */
