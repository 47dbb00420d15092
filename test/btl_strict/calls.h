/* The BTL's data calls. They turn down what the device cannot do, and queue the rest. */
#ifndef STRICT_CALLS_H
#define STRICT_CALLS_H

#include "test/btl_strict/settings.h"

/** Fill in put, get, the atomics, flush and the extensions, with the flags that announce them. */
void strict_calls_install(oriel_btl_module_t *extended);

#endif /* STRICT_CALLS_H */
