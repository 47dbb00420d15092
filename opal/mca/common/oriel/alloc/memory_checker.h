/* Memory checkers, such as AddressSanitizer and valgrind's memcheck. */
#ifndef ORIEL_MEMORY_CHECKER_H
#define ORIEL_MEMORY_CHECKER_H

#include <stdbool.h>

/** Whether one has replaced the program's malloc. False in a sanitized build of Oriel, which is
 *  there to check the code that ordinary programs run. */
bool oriel_memory_checker_is_active(void);

#endif /* ORIEL_MEMORY_CHECKER_H */
