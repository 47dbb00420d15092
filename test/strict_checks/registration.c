/* The limits on registration. strict_registration.sh sets each to LIMIT pages or registrations. */
#include "test/strict_checks/rig.h"

#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

enum { LIMIT = 8, LOCAL = MCA_BTL_REG_FLAG_LOCAL_WRITE };

static strict_handle_t *register_new_page(uint32_t rights)
{
    return try_register((char *) map_pages(3) + PAGE, PAGE, rights);
}

static void fill(strict_handle_t **handles, int count, uint32_t rights)
{
    for (int i = 0; i < count; i++) {
        handles[i] = register_new_page(rights);
        CHECK(handles[i] != NULL);
    }
}

static void limit(void)
{
    strict_handle_t *handles[LIMIT];
    fill(handles, LIMIT, ANY);
    CHECK(counter("registrations") == LIMIT && counter("registrations_live") == LIMIT);
    CHECK(register_new_page(ANY) == NULL && register_new_page(LOCAL) == NULL);
    btl->btl_deregister_mem(btl, handles[0]);
    CHECK(register_new_page(ANY) != NULL && counter("registrations_live") == LIMIT);
}

static void spare(void)
{
    enum { EXPOSED = 5 * LIMIT };
    strict_handle_t *exposed[EXPOSED], *local[LIMIT];
    fill(local, LIMIT, LOCAL);
    fill(exposed, EXPOSED, ANY);
    CHECK(register_new_page(LOCAL) == NULL);
    btl->btl_deregister_mem(btl, local[0]);
    CHECK(register_new_page(LOCAL) != NULL);

    /* What is no longer exposed counts as spare, so the cache has to give it back. */
    for (int i = 0; i < EXPOSED; i++) {
        btl->btl_deregister_mem(btl, exposed[i]);
    }
    CHECK(counter("registrations_live") == LIMIT + EXPOSED);
    CHECK(register_new_page(ANY) != NULL && counter("registrations_live") == LIMIT + 1);
}

static void many(void)
{
    enum { COUNT = 300000 };
    local_t buffer = make_local(1, LOCAL), last = {0};
    char *pages = map_pages(2 * COUNT);
    for (size_t i = 0; i < COUNT; i++) {
        last.words = (uint64_t *) (pages + 2 * i * PAGE);
        last.handle = try_register(last.words, PAGE, ANY);
        CHECK(last.handle != NULL);
    }
    CHECK(counter("registrations_live") == COUNT + 1);
    *last.words = 7;
    get(buffer, share(last), sizeof(uint64_t));
    CHECK(*buffer.words == 7);
}

/* Nothing here makes a handle stale. */
static void fresh(void)
{
    local_t buffer = make_local(1, LOCAL), memory = make_local(1, ANY);
    btl->btl_deregister_mem(btl, memory.handle);
    munmap(memory.words, PAGE);
    CHECK(try_register(memory.words, PAGE, ANY) == NULL);
    CHECK(mmap(memory.words, PAGE, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED,
               -1, 0)
          == memory.words);
    memory.handle = try_register(memory.words, PAGE, ANY);
    btl->btl_deregister_mem(btl, memory.handle);
    memory.handle = try_register(memory.words, PAGE, ANY);

    pid_t child = fork();
    if (child == 0) {
        _exit(munmap(buffer.words, PAGE));
    }
    CHECK(waitpid(child, NULL, 0) == child);
    *memory.words = 7;
    get(buffer, share(memory), sizeof(uint64_t));
    CHECK(*buffer.words == 7);
}

int main(int argc, char **argv)
{
    static const scenario_t scenarios[] = {
        {"limit", limit}, {"spare", spare}, {"many", many}, {"fresh", fresh}, {0},
    };
    return rig_main(argc, argv, scenarios);
}
