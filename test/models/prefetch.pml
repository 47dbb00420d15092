/* Prefetches, from transport/rdma/state.h: a get that is read along with its lock never meets a
 * handle that the owner has released.
 *
 * breaks: CHECK_FIRST EVEN_TOO_EARLY READ_BEFORE_ADD NO_WAIT
 */
byte prefetches;
bool is_invalidated, is_released;

active proctype origin()
{
    bool is_current;
    byte left = 2;
    do
    :: left > 0 -> left--;
#ifdef CHECK_FIRST
        is_current = !is_invalidated;
        prefetches++;
#else
        prefetches++;
        is_current = !is_invalidated;
#endif
#ifdef EVEN_TOO_EARLY
        prefetches++;
        assert(!is_current || !is_released)
#else
        assert(!is_current || !is_released); /* the get lands */
        prefetches++
#endif
    :: else -> break
    od
}

active proctype owner()
{
    byte first;
#ifdef READ_BEFORE_ADD
    first = prefetches;
    is_invalidated = true;
#else
    is_invalidated = true;
    first = prefetches;
#endif
#ifndef NO_WAIT
    first % 2 == 0 || prefetches != first;
#endif
    is_released = true
}
