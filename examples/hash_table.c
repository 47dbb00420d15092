/* A hash table spread over all ranks, on a dynamic window. Plain MPI-3.
 *
 *   hash_table [ENTRIES_PER_RANK [alloc_mem|malloc]]
 *
 * Each rank holds a share of the buckets. To insert, a rank allocates an entry in its own memory,
 * attaches it to the window, and swaps it in at the head of its bucket's chain, wherever that is.
 * To look up, it follows the chain from rank to rank.
 */
#include <string.h>

#include "link.h"

typedef struct {
    uint64_t key, value;
    link_t next;
} entry_t;

typedef struct {
    MPI_Win window;
    int rank, ranks;
    long buckets_per_rank;
    link_t *buckets;            /* this rank's share */
    MPI_Aint *bucket_addresses; /* where each rank's share is */
    entry_t **entries;          /* those that this rank inserted */
    long entry_count;
} table_t;

/* MPI_Alloc_mem is the faster choice: ranks on the same node can map its memory. */
static bool use_malloc;

static void *allocate(size_t bytes)
{
    void *memory = NULL;
    if (use_malloc) {
        memory = malloc(bytes);
    } else {
        MPI_Alloc_mem((MPI_Aint) bytes, MPI_INFO_NULL, &memory);
    }
    expect(memory != NULL, "out of memory");
    return memory;
}

static void release(void *memory)
{
    if (use_malloc) {
        free(memory);
    } else {
        MPI_Free_mem(memory);
    }
}

static link_t bucket_of(const table_t *table, uint64_t key)
{
    uint64_t hash = key * UINT64_C(0x9e3779b97f4a7c15) >> 20;
    int owner = (int) (hash % table->ranks);
    uint64_t index = hash / table->ranks % table->buckets_per_rank;
    return link_to(owner, table->bucket_addresses[owner] + (MPI_Aint) (index * sizeof(link_t)));
}

static void table_open(table_t *table, long entries_per_rank)
{
    *table = (table_t){.buckets_per_rank = entries_per_rank};
    MPI_Comm_rank(MPI_COMM_WORLD, &table->rank);
    MPI_Comm_size(MPI_COMM_WORLD, &table->ranks);
    table->entries = allocate(entries_per_rank * sizeof(entry_t *));
    table->bucket_addresses = allocate(table->ranks * sizeof(MPI_Aint));
    table->buckets = allocate(table->buckets_per_rank * sizeof(link_t));
    for (long i = 0; i < table->buckets_per_rank; i++) {
        table->buckets[i] = NO_LINK;
    }

    MPI_Aint address;
    MPI_Win_create_dynamic(MPI_INFO_NULL, MPI_COMM_WORLD, &table->window);
    MPI_Win_attach(table->window, table->buckets, table->buckets_per_rank * sizeof(link_t));
    MPI_Get_address(table->buckets, &address);
    MPI_Allgather(&address, 1, MPI_AINT, table->bucket_addresses, 1, MPI_AINT, MPI_COMM_WORLD);
    MPI_Win_lock_all(0, table->window);
}

static void table_close(table_t *table)
{
    MPI_Win_unlock_all(table->window);
    MPI_Barrier(MPI_COMM_WORLD);
    for (long i = 0; i < table->entry_count; i++) {
        MPI_Win_detach(table->window, table->entries[i]);
        release(table->entries[i]);
    }
    MPI_Win_detach(table->window, table->buckets);
    MPI_Win_free(&table->window);
    release(table->buckets);
    release(table->bucket_addresses);
    release(table->entries);
}

static void table_insert(table_t *table, uint64_t key, uint64_t value)
{
    MPI_Aint address;
    entry_t *entry = allocate(sizeof *entry);
    table->entries[table->entry_count++] = entry;
    MPI_Win_attach(table->window, entry, sizeof *entry);
    MPI_Get_address(entry, &address);

    link_t bucket = bucket_of(table, key), self = link_to(table->rank, address);
    *entry = (entry_t){.key = key, .value = value};
    MPI_Fetch_and_op(&self, &entry->next, MPI_UINT64_T, rank_of(bucket), address_of(bucket),
                     MPI_REPLACE, table->window);
    MPI_Win_flush(rank_of(bucket), table->window);
}

/* Collective. A new entry learns its successor only after the swap, so look-ups wait for this. */
static void table_publish(const table_t *table)
{
    MPI_Win_sync(table->window);
    MPI_Barrier(MPI_COMM_WORLD);
}

static bool table_find(const table_t *table, uint64_t key, uint64_t *value)
{
    link_t link;
    link_read(bucket_of(table, key), &link, sizeof link, table->window);
    while (link != NO_LINK) {
        entry_t entry;
        link_read(link, &entry, sizeof entry, table->window);
        if (entry.key == key) {
            *value = entry.value;
            return true;
        }
        link = entry.next;
    }
    return false;
}

static uint64_t value_for(uint64_t key)
{
    return key * key + 1;
}

static double time_when_all_arrive(void)
{
    MPI_Barrier(MPI_COMM_WORLD);
    return MPI_Wtime();
}

int main(int argc, char **argv)
{
    MPI_Init(&argc, &argv);
    const char *usage = "usage: hash_table [ENTRIES_PER_RANK [alloc_mem|malloc]]";
    long per_rank = size_argument(argc, argv, 10000, INT32_MAX, usage);
    use_malloc = argc > 2 && !strcmp(argv[2], "malloc");
    expect(argc <= 2 || use_malloc || !strcmp(argv[2], "alloc_mem"), usage);
    table_t table;
    table_open(&table, per_rank);
    uint64_t keys = (uint64_t) per_rank * table.ranks;

    double start = time_when_all_arrive();
    for (uint64_t key = table.rank; key < keys; key += table.ranks) {
        table_insert(&table, key, value_for(key));
    }
    table_publish(&table);
    double inserted = MPI_Wtime();

    /* Each rank looks for its neighbour's keys, and for as many that nobody inserted. */
    for (uint64_t key = (table.rank + 1) % table.ranks; key < keys; key += table.ranks) {
        uint64_t value = 0;
        expect(table_find(&table, key, &value), "an inserted key is missing");
        expect(value == value_for(key), "a key has the wrong value");
        expect(!table_find(&table, keys + key, &value), "found a key that nobody inserted");
    }
    double searched = time_when_all_arrive();

    if (table.rank == 0) {
        print_server(table.window);
        printf("%d ranks, %ld attached entries each, every look-up correct\n", table.ranks,
               per_rank);
        printf("insert  %10.3f us\n", 1e6 * (inserted - start) / per_rank);
        printf("look up %10.3f us\n", 1e6 * (searched - inserted) / (2 * per_rank));
    }
    table_close(&table);
    MPI_Finalize();
    return 0;
}
