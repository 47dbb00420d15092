#include "ompi/tools/orielrun/probe/finding.h"

#include <mpi.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static void print(const char *subject, const char *remedy, const char *format, va_list values)
{
    int rank = 0;
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    if (rank != 0) {
        return;
    }
    printf("%-8s %-14s ", remedy != NULL ? "missing" : "ok", subject);
    vprintf(format, values);
    printf("\n");
    if (remedy != NULL) {
        printf("%23s remedy: %s\n", "", remedy);
    }
    fflush(stdout);
}

void found(const char *subject, const char *format, ...)
{
    va_list values;
    va_start(values, format);
    print(subject, NULL, format, values);
    va_end(values);
}

void missing(const char *subject, const char *remedy, const char *format, ...)
{
    va_list values;
    va_start(values, format);
    print(subject, remedy, format, values);
    va_end(values);
}

long number_in_file(const char *path, const char *label)
{
    long number = -1;
    char line[256];
    FILE *file = fopen(path, "re");
    if (file == NULL) {
        return -1;
    }
    while (number < 0 && fgets(line, sizeof line, file) != NULL) {
        if (strncmp(line, label, strlen(label)) == 0) {
            number = strtol(line + strlen(label), NULL, 10);
        }
    }
    fclose(file);
    return number;
}
