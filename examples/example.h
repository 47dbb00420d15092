/* What the examples in C share. */
#ifndef EXAMPLE_H
#define EXAMPLE_H

#include <mpi.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>

static inline void expect(bool holds, const char *problem)
{
    if (!holds) {
        fprintf(stderr, "example: %s\n", problem);
        MPI_Abort(MPI_COMM_WORLD, 1);
        exit(1);
    }
}

/* The program's first argument, from 1 to `most`. */
static inline long size_argument(int argc, char **argv, long otherwise, long most,
                                 const char *usage)
{
    if (argc < 2) {
        return otherwise;
    }
    char *end;
    long size = strtol(argv[1], &end, 10);
    expect(*end == '\0' && size >= 1 && size <= most, usage);
    return size;
}

static inline void print_server(MPI_Win window)
{
    MPI_Info info;
    char version[32];
    int is_oriel;
    MPI_Win_get_info(window, &info);
    MPI_Info_get(info, "oriel_version", sizeof version - 1, version, &is_oriel);
    MPI_Info_free(&info);
    if (is_oriel) {
        printf("window served by Oriel %s\n", version);
    } else {
        printf("window served by the MPI library's own code\n");
    }
}

#endif /* EXAMPLE_H */
