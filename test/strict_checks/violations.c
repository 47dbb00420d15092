/* Each scenario breaks one rule, and btl strict must end the job. */
#include "test/strict_checks/rig.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

enum { WORD = sizeof(uint64_t) };

static local_t mine;
static remote_t theirs;

/* Both ranks register two pages; the origin's are the local buffer. */
static void set_up(uint32_t local_rights, uint32_t remote_rights)
{
    mine = make_local(2, rank == ORIGIN ? local_rights : remote_rights);
    theirs = share(mine);
}

static void origin_does(void (*operation)(local_t, remote_t, size_t), size_t size)
{
    barrier();
    if (rank == ORIGIN) {
        operation(mine, theirs, size);
    }
    barrier();
}

/* First shows that the handles work, so that only what follows can be at fault. */
static void set_up_and_use(void)
{
    set_up(ANY, ANY);
    origin_does(put, 2 * PAGE);
}

static void add(local_t into, remote_t word, size_t size)
{
    fetch(into, word, MCA_BTL_ATOMIC_ADD, size, 0);
}

static void swap_if_zero(local_t into, remote_t word, size_t size)
{
    compare_swap(into, word, 0, size, 0);
}

static void wrong_key(void)
{
    set_up_and_use();
    theirs.handle.key++;
    origin_does(put, WORD);
}

static void wrong_rank(void)
{
    set_up_and_use();
    theirs.handle = *mine.handle;
    origin_does(put, WORD);
}

static void no_local_handle(void)
{
    set_up_and_use();
    mine.handle = NULL;
    origin_does(put, WORD);
}

static void deregistered(void)
{
    set_up_and_use();
    if (rank == TARGET) {
        btl->btl_deregister_mem(btl, mine.handle);
    }
    origin_does(put, WORD);
}

static void deregistered_in_flight(void)
{
    set_up_and_use();
    if (rank == ORIGIN) {
        while (post_put(mine, theirs, WORD, NULL) != OPAL_SUCCESS) {
        }
        btl->btl_deregister_mem(btl, mine.handle);
        btl->btl_flush(btl, NULL);
    }
}

static void no_remote_write(void)
{
    set_up(ANY, ANY & ~MCA_BTL_REG_FLAG_REMOTE_WRITE);
    origin_does(put, WORD);
}

static void no_remote_read(void)
{
    set_up(ANY, ANY & ~MCA_BTL_REG_FLAG_REMOTE_READ);
    origin_does(get, WORD);
}

static void no_remote_atomic(void)
{
    set_up(ANY, ANY & ~MCA_BTL_REG_FLAG_REMOTE_ATOMIC);
    origin_does(add, WORD);
}

static void no_local_write(void)
{
    set_up(0, ANY);
    origin_does(put, WORD);
    origin_does(swap_if_zero, WORD);
}

static void past_the_end(void)
{
    set_up_and_use();
    theirs.address += 2 * PAGE - WORD + 1;
    origin_does(put, WORD);
}

static void before_the_start(void)
{
    set_up_and_use();
    mine.words--;
    origin_does(get, WORD);
}

static void *second_page(void)
{
    return (char *) mine.words + PAGE;
}

/* The first page keeps working; the second is mapped, but is not the one that was registered. */
static void use_both_pages(void)
{
    origin_does(put, PAGE);
    origin_does(get, PAGE + WORD);
}

static void map_second_page(int flags)
{
    CHECK(mmap(second_page(), PAGE, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | flags, -1,
               0)
          == second_page());
}

static void unmapped(void)
{
    set_up_and_use();
    if (rank == TARGET) {
        munmap(second_page(), PAGE);
        map_second_page(MAP_FIXED_NOREPLACE);
    }
    use_both_pages();
}

static void mapped_over(void)
{
    set_up_and_use();
    if (rank == ORIGIN) {
        map_second_page(MAP_FIXED);
    }
    use_both_pages();
}

static void discarded(void)
{
    set_up_and_use();
    if (rank == TARGET) {
        CHECK(madvise(second_page(), PAGE, MADV_DONTNEED) == 0);
    }
    use_both_pages();
}

static void punched(void)
{
    int fd = memfd_create("punched", 0);
    CHECK(ftruncate(fd, 3 * PAGE) == 0);
    mine.words = mmap(NULL, 2 * PAGE, PROT_READ | PROT_WRITE, MAP_SHARED, fd, PAGE);
    mine.handle = try_register(mine.words, 2 * PAGE, ANY);
    theirs = share(mine);
    if (rank == TARGET) {
        CHECK(fallocate(fd, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, 2 * PAGE, PAGE) == 0);
    }
    use_both_pages();
}

int main(int argc, char **argv)
{
    static const scenario_t scenarios[] = {
        {"wrong_key", wrong_key},
        {"wrong_rank", wrong_rank},
        {"no_local_handle", no_local_handle},
        {"deregistered", deregistered},
        {"deregistered_in_flight", deregistered_in_flight},
        {"no_remote_write", no_remote_write},
        {"no_remote_read", no_remote_read},
        {"no_remote_atomic", no_remote_atomic},
        {"no_local_write", no_local_write},
        {"past_the_end", past_the_end},
        {"before_the_start", before_the_start},
        {"unmapped", unmapped},
        {"mapped_over", mapped_over},
        {"discarded", discarded},
        {"punched", punched},
        {0},
    };
    return rig_main(argc, argv, scenarios);
}
