#include "check.h"

#include <stdarg.h>
#include <unistd.h>

#include "verbs.h"

int rank, ranks, next, prev;

static const char *wanted_part, *current_part;
static _Thread_local char description[256];

void start(int argc, char **argv, int thread_level)
{
    int provided;
    MPI_Init_thread(NULL, NULL, thread_level, &provided);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &ranks);
    next = (rank + 1) % ranks;
    prev = (rank + ranks - 1) % ranks;
    wanted_part = argc > 1 ? argv[1] : NULL;
    AT_LEAST(provided, thread_level);
}

bool part(const char *name)
{
    if (wanted_part && strcmp(wanted_part, name) != 0) {
        return false;
    }
    current_part = name;
    description[0] = '\0';
    return true;
}

int finish(void)
{
    if (wanted_part && !current_part) {
        fail("there is no part named %s", wanted_part);
    }
    return MPI_Finalize();
}

int affordable(int count)
{
    return route_is_verbs() ? (count + 9) / 10 : count;
}

bool may_misalign_long_doubles(void)
{
    return !route_is_verbs();
}

void describe(const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(description, sizeof description, format, arguments);
    va_end(arguments);
}

void fail(const char *format, ...)
{
    char message[512];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(message, sizeof message, format, arguments);
    va_end(arguments);
    fprintf(stderr, "WRONG on process %d of %d, part %s (%s): %s\n", rank, ranks,
            current_part ? current_part : "-", description, message);
    MPI_Abort(MPI_COMM_WORLD, 1);
    abort();
}

void check(long long got, enum relation relation, long long want, const char *what,
           const char *file, int line)
{
    static const char *const words[] = {"", "at most ", "at least "};
    if (got == want || relation == (got < want ? NOT_ABOVE : NOT_BELOW)) {
        return;
    }
    fail("%s:%d: %s is %lld, expected %s%lld", file, line, what, got, words[relation], want);
}

void check_bytes(const void *got, const void *want, size_t bytes, const char *what,
                 const char *file, int line)
{
    const unsigned char *left = got;
    const unsigned char *right = want;
    if (memcmp(got, want, bytes) == 0) {
        return;
    }
    size_t at = 0;
    while (at < bytes - 1 && left[at] == right[at]) {
        at++;
    }
    fail("%s:%d: byte %zu of %zu in %s is 0x%02x, expected 0x%02x", file, line, at, bytes, what,
         left[at], right[at]);
}

void check_filled(const void *got, int byte, size_t bytes, const char *what, const char *file,
                  int line)
{
    const unsigned char *memory = got;
    for (size_t at = 0; at < bytes; at++) {
        if (memory[at] != byte) {
            fail("%s:%d: byte %zu of %zu in %s is 0x%02x, expected 0x%02x", file, line, at, bytes,
                 what, memory[at], byte);
        }
    }
}

void *allocate(size_t bytes)
{
    void *memory = calloc(bytes ? bytes : 1, 1);
    if (!memory) {
        fail("no memory for %zu bytes", bytes);
    }
    return memory;
}

void *allocate_mpi(size_t bytes)
{
    void *memory;
    MPI_Alloc_mem((MPI_Aint) bytes, MPI_INFO_NULL, &memory);
    return memory;
}

/* A counter, scrambled so that neighboring seeds give unrelated streams. */
uint64_t random_next(uint64_t *state)
{
    *state += 0x9e3779b97f4a7c15U;
    uint64_t bits = *state;
    for (int round = 0; round < 2; round++) {
        bits = (bits ^ (bits >> 32)) * 0xd1342543de82ef95U;
    }
    return bits ^ (bits >> 32);
}

int random_below(uint64_t *state, int bound)
{
    return (int) (random_next(state) % (uint64_t) bound);
}

void fill_random(void *memory, size_t bytes, uint64_t seed)
{
    for (size_t at = 0; at < bytes; at += sizeof(uint64_t)) {
        uint64_t bits = random_next(&seed);
        memcpy((char *) memory + at, &bits, bytes - at < sizeof bits ? bytes - at : sizeof bits);
    }
}

MPI_Aint address_of(const void *memory)
{
    MPI_Aint address;
    MPI_Get_address(memory, &address);
    return address;
}

MPI_Aint address_on(int owner, const void *mine)
{
    MPI_Aint address = address_of(mine);
    MPI_Aint all[ranks];
    MPI_Allgather(&address, 1, MPI_AINT, all, 1, MPI_AINT, MPI_COMM_WORLD);
    return all[owner];
}

int64_t total(int64_t mine)
{
    MPI_Allreduce(MPI_IN_PLACE, &mine, 1, WORD, MPI_SUM, MPI_COMM_WORLD);
    return mine;
}

MPI_Comm split_by_host(void)
{
    MPI_Comm host;
    MPI_Comm_split_type(MPI_COMM_WORLD, MPI_COMM_TYPE_SHARED, 0, MPI_INFO_NULL, &host);
    return host;
}

MPI_Win open_dynamic(void)
{
    MPI_Win win;
    MPI_Win_create_dynamic(MPI_INFO_NULL, MPI_COMM_WORLD, &win);
    MPI_Win_lock_all(0, win);
    return win;
}

void close_window(MPI_Win *win)
{
    MPI_Win_unlock_all(*win);
    MPI_Win_free(win);
}

void settle(MPI_Win win)
{
    MPI_Win_flush_all(win);
    MPI_Win_sync(win);
    MPI_Barrier(MPI_COMM_WORLD);
    MPI_Win_sync(win);
}

long resident_kib(void)
{
    char line[256];
    FILE *file = fopen("/proc/self/statm", "r");
    if (!file || !fgets(line, sizeof line, file)) {
        fail("cannot read /proc/self/statm");
    }
    fclose(file);
    const char *second_field = line + strcspn(line, " ");
    return strtol(second_field, NULL, 10) * (sysconf(_SC_PAGESIZE) / 1024);
}
