/* A tool written against the released interface. Its arguments are pairs of a kind and a name, as
 * in released_interface.txt; it prints a line for each that it finds. Then it counts a put. */
#include <mpi.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static MPI_T_pvar_session session;
static MPI_Win window;

/* A flag's value is printed too. */
static void show_parameter(const char *name)
{
    int index, count, level, binding, scope;
    MPI_Datatype type;
    MPI_T_enum choices;
    MPI_T_cvar_handle handle;
    if (MPI_T_cvar_get_index(name, &index) != MPI_SUCCESS
        || MPI_T_cvar_get_info(index, NULL, &(int){0}, &level, &type, &choices, NULL, &(int){0},
                               &binding, &scope)
               != MPI_SUCCESS
        || MPI_T_cvar_handle_alloc(index, NULL, &handle, &count) != MPI_SUCCESS) {
        return;
    }
    void *value = calloc((size_t) count, sizeof(long long));
    if (value != NULL && MPI_T_cvar_read(handle, value) == MPI_SUCCESS) {
        printf("parameter %s%s\n", name, type == MPI_C_BOOL && *(bool *) value ? " on" : "");
    }
    free(value);
    MPI_T_cvar_handle_free(&handle);
}

/* MPI_T_PVAR_HANDLE_NULL unless it is a continuous unsigned long of that class. */
static MPI_T_pvar_handle open_variable(const char *name, int class)
{
    int index, count, level, binding, is_read_only, is_continuous, is_atomic;
    MPI_Datatype type;
    MPI_T_enum choices;
    MPI_T_pvar_handle handle;
    bool is_open =
        MPI_T_pvar_get_index(name, class, &index) == MPI_SUCCESS
        && MPI_T_pvar_get_info(index, NULL, &(int){0}, &level, &class, &type, &choices, NULL,
                               &(int){0}, &binding, &is_read_only, &is_continuous, &is_atomic)
               == MPI_SUCCESS
        && type == MPI_UNSIGNED_LONG && is_continuous
        && MPI_T_pvar_handle_alloc(session, index, &window, &handle, &count) == MPI_SUCCESS;
    return is_open ? handle : MPI_T_PVAR_HANDLE_NULL;
}

static void show_variable(const char *kind, const char *name)
{
    unsigned long value;
    MPI_T_pvar_handle handle = open_variable(
        name, strcmp(kind, "level") == 0 ? MPI_T_PVAR_CLASS_LEVEL : MPI_T_PVAR_CLASS_COUNTER);
    if (handle != MPI_T_PVAR_HANDLE_NULL) {
        if (MPI_T_pvar_read(session, handle, &value) == MPI_SUCCESS) {
            printf("%s %s\n", kind, name);
        }
        MPI_T_pvar_handle_free(session, &handle);
    }
}

/* Prints all that a window reports when it is made with this one KEY=VALUE. */
static void show_hint(const char *hint)
{
    char key[MPI_MAX_INFO_KEY + 1], value[MPI_MAX_INFO_VAL + 1];
    int length = (int) strcspn(hint, "="), count, is_found;
    void *base;
    MPI_Info info;
    MPI_Win hinted;
    (void) snprintf(key, sizeof key, "%.*s", length, hint);
    MPI_Info_create(&info);
    MPI_Info_set(info, key, hint + length + 1);
    MPI_Win_allocate_shared(1, 1, info, MPI_COMM_WORLD, &base, &hinted);
    MPI_Info_free(&info);

    MPI_Win_get_info(hinted, &info);
    MPI_Info_get_nkeys(info, &count);
    for (int i = 0; i < count; i++) {
        MPI_Info_get_nthkey(info, i, key);
        MPI_Info_get(info, key, MPI_MAX_INFO_VAL, value, &is_found);
        printf("info %s %s=%s\n", hint, key, value);
    }
    MPI_Info_free(&info);
    MPI_Win_free(&hinted);
}

static void count_a_put(void)
{
    const int word = 1;
    unsigned long bytes = 0;
    MPI_T_pvar_handle handle = open_variable("osc_rdma_direct_bytes", MPI_T_PVAR_CLASS_COUNTER);
    if (handle == MPI_T_PVAR_HANDLE_NULL) {
        return;
    }
    MPI_Win_lock_all(0, window);
    MPI_Put(&word, 1, MPI_INT, 0, 0, 1, MPI_INT, window);
    MPI_Win_unlock_all(window);
    MPI_T_pvar_read(session, handle, &bytes);
    MPI_T_pvar_handle_free(session, &handle);
    printf("a put moved %lu bytes\n", bytes);
}

int main(int argc, char **argv)
{
    int provided, *word;
    MPI_T_init_thread(MPI_THREAD_SINGLE, &provided);
    MPI_Init(&argc, &argv);
    MPI_T_pvar_session_create(&session);
    MPI_Win_allocate(sizeof *word, 1, MPI_INFO_NULL, MPI_COMM_WORLD, &word, &window);
    for (int i = 1; i + 1 < argc; i += 2) {
        if (strcmp(argv[i], "parameter") == 0) {
            show_parameter(argv[i + 1]);
        } else if (strcmp(argv[i], "info") == 0) {
            show_hint(argv[i + 1]);
        } else {
            show_variable(argv[i], argv[i + 1]);
        }
    }
    count_a_put();
    MPI_T_pvar_session_free(&session);
    MPI_Win_free(&window);
    MPI_T_finalize();
    MPI_Finalize();
    return 0;
}
