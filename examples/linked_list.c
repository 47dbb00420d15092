/* One linked list, to which all ranks append at once without a lock. Plain MPI-3.
 *
 *   linked_list [NODES_PER_RANK]
 *
 * A rank allocates a node in its own memory and attaches it to a dynamic window. A compare-and-swap
 * on the last node that it knows of either links the new one, or tells it which node to try next.
 */
#include "link.h"

typedef struct {
    link_t next; /* first, so that a link to a node is also one to this */
    int64_t number;
} node_t;

static MPI_Win window;
static int rank, ranks;

static link_t make_node(node_t **node, int64_t number)
{
    MPI_Aint address;
    MPI_Alloc_mem(sizeof **node, MPI_INFO_NULL, node);
    MPI_Win_attach(window, *node, sizeof **node);
    **node = (node_t){.next = NO_LINK, .number = number};
    MPI_Win_sync(window); /* the contents must be visible before a link to them is */
    MPI_Get_address(*node, &address);
    return link_to(rank, address);
}

/* `from` is any node of the list; the nearer to the end, the better. */
static void append(link_t node, link_t from)
{
    const link_t none = NO_LINK;
    while (from != NO_LINK) {
        link_t next;
        MPI_Compare_and_swap(&node, &none, &next, MPI_UINT64_T, rank_of(from), address_of(from),
                             window);
        MPI_Win_flush(rank_of(from), window);
        from = next;
    }
}

static void check(link_t head, long per_rank)
{
    long *seen = calloc(ranks, sizeof *seen);
    expect(seen != NULL, "out of memory");
    node_t node;
    link_read(head, &node, sizeof node, window);
    for (link_t link = node.next; link != NO_LINK; link = node.next) {
        link_read(link, &node, sizeof node, window);
        expect(node.number == ++seen[rank_of(link)], "a rank's nodes are out of order");
    }
    for (int owner = 0; owner < ranks; owner++) {
        expect(seen[owner] == per_rank, "a node is missing");
    }
    free(seen);
}

int main(int argc, char **argv)
{
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &ranks);
    long per_rank =
        size_argument(argc, argv, 10000, INT32_MAX, "usage: linked_list [NODES_PER_RANK]");
    node_t **nodes = calloc(per_rank + 1, sizeof(node_t *));
    expect(nodes != NULL, "out of memory");

    MPI_Win_create_dynamic(MPI_INFO_NULL, MPI_COMM_WORLD, &window);
    MPI_Win_lock_all(0, window);
    link_t head = rank == 0 ? make_node(&nodes[0], 0) : NO_LINK;
    MPI_Bcast(&head, 1, MPI_UINT64_T, 0, MPI_COMM_WORLD);

    link_t last = head;
    for (long number = 1; number <= per_rank; number++) {
        link_t node = make_node(&nodes[number], number);
        append(node, last);
        last = node;
    }
    MPI_Barrier(MPI_COMM_WORLD);
    if (rank == 0) {
        check(head, per_rank);
        print_server(window);
        printf("%d ranks, %ld nodes each, every node correct\n", ranks, per_rank);
    }
    MPI_Win_unlock_all(window);

    MPI_Barrier(MPI_COMM_WORLD); /* nobody reads the nodes any more */
    for (long number = rank == 0 ? 0 : 1; number <= per_rank; number++) {
        MPI_Win_detach(window, nodes[number]);
        MPI_Free_mem(nodes[number]);
    }
    free(nodes);
    MPI_Win_free(&window);
    MPI_Finalize();
    return 0;
}
