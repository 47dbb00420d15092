/* The sanitizers' settings, for the builds that have one. Only the host's findings are left out. */
#if defined(__SANITIZE_ADDRESS__) || defined(__SANITIZE_THREAD__)

/* MPI_Finalize unloads the components, and a report could then not tell whose code it is about. */
int dlclose(void *library)
{
    (void) library;
    return 0;
}

/* Their guess at the size of a component's thread-local block is sometimes wild, and then fatal. */
#define SHARED_OPTIONS "intercept_tls_get_addr=0:"

const char *__tsan_default_options(void)
{
    return SHARED_OPTIONS;
}

/* A suppression matches any frame, and the host calls all of Oriel. So a leak's stack is cut down
 * to the allocator and its caller. */
const char *__asan_default_options(void)
{
    return SHARED_OPTIONS "malloc_context_size=2:print_suppressions=0";
}

const char *__lsan_default_suppressions(void)
{
    return "leak:libmpi.so\n"
           "leak:libopen-pal.so\n"
           "leak:libopen-rte.so\n"
           "leak:libmca_common_\n"
           "leak:libpmix.so\n"
           "leak:libevent\n"
           "leak:libhwloc.so\n"
           "leak:/openmpi3/\n"
           "leak:vasprintf\n"; /* which Oriel never calls */
}

const char *__ubsan_default_options(void)
{
    return "print_stacktrace=1";
}

/* The host synchronizes by atomics that TSan cannot see, so its calls into libc are not watched.
 * wait_sync_update is its inline code for waking a request's waiter. */
const char *__tsan_default_suppressions(void)
{
    return "called_from_lib:libmpi.so\n"
           "called_from_lib:libopen-pal.so\n"
           "called_from_lib:libopen-rte.so\n"
           "called_from_lib:libpmix.so\n"
           "called_from_lib:libevent_core\n"
           "called_from_lib:libevent_pthreads\n"
           "called_from_lib:mca_allocator_bucket.so\n"
           "called_from_lib:mca_bml_r2.so\n"
           "called_from_lib:mca_errmgr_default_app.so\n"
           "called_from_lib:mca_pmix_ext3x.so\n"
           "called_from_lib:mca_pml_ob1.so\n"
           "called_from_lib:mca_btl_self.so\n"
           "called_from_lib:mca_btl_tcp.so\n"
           "called_from_lib:mca_btl_vader.so\n"
           /* These inline functions mark a descriptor that a BTL has just taken from its list. */
           "race:^mca_bml_base_alloc$\n"
           "race:^mca_bml_base_prepare_src$\n"
           /* This one reads a pointer plainly, and sets it by compare-and-swap. */
           "race:^ompi_group_dense_lookup$\n"
           "race:^wait_sync_update$\n"
           /* The host's function ends in a tail call of the unlock, whose lock was not watched. */
           "mutex:^oriel_compat_before_teardown$\n";
}

#endif
