#include "test/btl_strict/fatal.h"

#include "opal_config.h"

#include "opal/util/proc.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

void strict_fatal(const char *format, ...)
{
    char message[512];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(message, sizeof message, format, arguments);
    va_end(arguments);
    dprintf(STDERR_FILENO, "btl strict: rank %u: %s\n", OPAL_PROC_MY_NAME.vpid, message);
    _exit(EXIT_FAILURE);
}
