#include "test/btl_strict/settings.h"

#include "opal/mca/base/mca_base_pvar.h"
#include "test/btl_strict/fatal.h"

strict_settings_t strict_settings;
strict_counters_t strict_counters;

static const mca_base_component_t *component;

static void parameter(const char *name, mca_base_var_type_t type, void *storage, const char *help)
{
    mca_base_component_var_register(component, name, help, type, NULL, 0, 0, OPAL_INFO_LVL_5,
                                    MCA_BASE_VAR_SCOPE_READONLY, storage);
}

static void number(const char *name, unsigned *storage, unsigned preset, const char *help)
{
    *storage = preset;
    parameter(name, MCA_BASE_VAR_TYPE_UNSIGNED_INT, storage, help);
}

static void size(const char *name, size_t *storage, size_t preset, const char *help)
{
    *storage = preset;
    parameter(name, MCA_BASE_VAR_TYPE_SIZE_T, storage, help);
}

static void alignment(const char *name, size_t *storage, size_t preset)
{
    size(name, storage, preset, "What both addresses and the size must be multiples of; 0: any");
    if (*storage & (*storage - 1)) {
        strict_fatal("btl_strict_%s must be 0 or a power of two", name);
    }
}

static void register_memory_limits(strict_settings_t *settings)
{
    size("max_registrations", &settings->max_registrations, 0,
         "Registrations that the device holds at once; 0: no limit");
    size("max_registered_bytes", &settings->max_registered_bytes, 0,
         "Bytes that the device holds registered at once; 0: no limit");
    settings->spare_registrations = -1;
    parameter("spare_registrations", MCA_BASE_VAR_TYPE_INT, &settings->spare_registrations,
              "Registrations that the device holds beyond those in use for remote access: local "
              "buffers, and whatever the cache keeps; -1: no limit");
}

static void register_behavior(strict_settings_t *settings)
{
    number("latency", &settings->latency, 1000,
           "Nanoseconds from an operation's start to its completion, at least");
    number("refuse_percent", &settings->refuse_percent, 10,
           "Chance that an operation is refused with OPAL_ERR_OUT_OF_RESOURCE");
    number("reorder_percent", &settings->reorder_percent, 25,
           "Chance, each, that an operation is held back, that its end moves before its start, and "
           "that its completion is held back");
    number("reorder_delay", &settings->reorder_delay, 20000,
           "Nanoseconds for which something is held back, at most");
    number("atomic_pause", &settings->atomic_pause, 200,
           "Nanoseconds between an atomic's read and its write");
    number("queue_depth", &settings->queue_depth, 64, "Operations in flight; more are refused");
    number("seed", &settings->seed, 1, "Seed of the random choices; each rank adds its own number");
    number("early_completion", &settings->early_completion, STRICT_EARLY_NEVER,
           "0: a put's callback means that the data has landed. 1: only that the buffer was read, "
           "and btl_flush lands it. 2: as 1, and for a put that needs no local handle the callback "
           "runs inside btl_put");
    settings->ordered = true;
    parameter("ordered", MCA_BASE_VAR_TYPE_BOOL, &settings->ordered,
              "Whether operations on one endpoint keep the order of a reliable connection, and no "
              "more. Early completion turns this off, and scatter lists too");
    settings->ordered &= settings->early_completion == STRICT_EARLY_NEVER;
    settings->flush_callbacks = true;
    parameter("flush_callbacks", MCA_BASE_VAR_TYPE_BOOL, &settings->flush_callbacks,
              "Whether btl_flush also waits for the callbacks of the operations that it completes");
    settings->gpu = false;
    parameter("gpu", MCA_BASE_VAR_TYPE_BOOL, &settings->gpu,
              "Whether puts and gets take the stand-in driver's GPU memory; if not, an attempt to "
              "register some ends the job");
    settings->gpu_buffers = true;
    parameter("gpu_buffers", MCA_BASE_VAR_TYPE_BOOL, &settings->gpu_buffers,
              "Whether that goes for local buffers too, and not only for the target's memory");
    settings->thread = true;
    parameter("thread", MCA_BASE_VAR_TYPE_BOOL, &settings->thread,
              "Whether operations take effect while their origin makes no progress call");
    if (settings->queue_depth == 0 || settings->refuse_percent >= 100) {
        strict_fatal("no operation could start: btl_strict_queue_depth must be above 0, and "
                     "btl_strict_refuse_percent below 100");
    }
}

static void register_transfer_limits(mca_btl_base_module_t *module)
{
    size("put_limit", &module->btl_put_limit, 8 << 20, "Bytes in one put, at most");
    size("get_limit", &module->btl_get_limit, 8 << 20, "Bytes in one get, at most");
    alignment("put_alignment", &module->btl_put_alignment, 0);
    alignment("get_alignment", &module->btl_get_alignment, 4);
    size("local_registration_threshold", &module->btl_put_local_registration_threshold, 0,
         "A put or get of more bytes than this needs a local handle");
    module->btl_get_local_registration_threshold = module->btl_put_local_registration_threshold;
}

static void counter(const char *name, int class, unsigned long *storage, const char *help)
{
    mca_base_component_pvar_register(
        component, name, help, OPAL_INFO_LVL_5, class, MCA_BASE_VAR_TYPE_UNSIGNED_LONG, NULL,
        MCA_BASE_VAR_BIND_NO_OBJECT, MCA_BASE_PVAR_FLAG_READONLY | MCA_BASE_PVAR_FLAG_CONTINUOUS,
        NULL, NULL, NULL, storage);
}

static void register_counters(strict_counters_t *counters)
{
    const int sum = MCA_BASE_PVAR_CLASS_COUNTER;
    counter("operations", sum, &counters->operations, "Puts, gets and atomics accepted");
    counter("puts", sum, &counters->puts, "Puts accepted");
    counter("gets", sum, &counters->gets, "Gets accepted");
    counter("atomics", sum, &counters->atomics, "Atomics accepted");
    counter("bytes_read", sum, &counters->bytes_read, "Bytes in the gets accepted");
    counter("round_trips", sum, &counters->round_trips,
            "Operations in the longest chain where each was posted after the one before had "
            "completed, or was fenced behind it");
    counter("refusals", sum, &counters->refusals, "Operations refused for lack of resources");
    counter("registrations", sum, &counters->registrations,
            "Registration calls that reached the device, granted or not");
    counter("registrations_live", MCA_BASE_PVAR_CLASS_LEVEL, &counters->registrations_live,
            "Registrations that the device holds");
}

void strict_settings_register(oriel_btl_module_t *module)
{
    component = &module->super.btl_component->btl_version;
    register_memory_limits(&strict_settings);
    register_behavior(&strict_settings);
    register_transfer_limits(&module->super);
    size("max_iovecs", &module->max_iovecs, 16, "Blocks in one scatter list, at most");
    if (module->max_iovecs == 0) {
        strict_fatal("btl_strict_max_iovecs must be above 0");
    }
    register_counters(&strict_counters);
}
