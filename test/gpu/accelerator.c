/* accelerator standin: the stand-in driver as a component of the host's accelerator framework,
 * where there is one. It has just what Oriel and the host call. */
#include "opal_config.h"

#if __has_include("opal/mca/accelerator/accelerator.h")

#include "opal/constants.h"
#include "opal/mca/accelerator/base/base.h"
#include "test/gpu/driver/driver.h"

#include <stdlib.h>

static int attribute_of(const void *address, unsigned attribute, void *value)
{
    return cuPointerGetAttributes(1, &attribute, &value, (uintptr_t) address) == ORIEL_CUDA_SUCCESS
               ? OPAL_SUCCESS
               : OPAL_ERROR;
}

static int check_addr(const void *address, int *device, uint64_t *flags)
{
    unsigned type = 0;
    unsigned managed = 0;
    attribute_of(address, ORIEL_CU_POINTER_ATTRIBUTE_MEMORY_TYPE, &type);
    attribute_of(address, ORIEL_CU_POINTER_ATTRIBUTE_IS_MANAGED, &managed);
    *device = 0;
    *flags = managed ? MCA_ACCELERATOR_FLAGS_UNIFIED_MEMORY : 0;
    return type == ORIEL_CU_MEMORYTYPE_DEVICE;
}

static int get_address_range(int device, const void *address, void **base, size_t *size)
{
    (void) device;
    attribute_of(address, ORIEL_CU_POINTER_ATTRIBUTE_RANGE_START_ADDR, base);
    return attribute_of(address, ORIEL_CU_POINTER_ATTRIBUTE_RANGE_SIZE, size);
}

static int get_buffer_id(int device, const void *address, opal_accelerator_buffer_id_t *id)
{
    (void) device;
    *id = 0;
    return getenv("STANDIN_NO_BUFFER_IDS") != NULL
               ? OPAL_SUCCESS
               : attribute_of(address, ORIEL_CU_POINTER_ATTRIBUTE_BUFFER_ID, id);
}

static void enter(void)
{
    oriel_cu_context_t context = NULL;
    cuDevicePrimaryCtxRetain(&context, 0);
    cuCtxPushCurrent_v2(context);
}

static int leave(unsigned status)
{
    oriel_cu_context_t context = NULL;
    cuCtxPopCurrent_v2(&context);
    return status == ORIEL_CUDA_SUCCESS ? OPAL_SUCCESS : OPAL_ERROR;
}

static int mem_copy(int to_device, int from_device, void *to, const void *from, size_t bytes,
                    opal_accelerator_transfer_type_t type)
{
    (void) to_device, (void) from_device, (void) type;
    enter();
    unsigned status = cuMemcpyAsync((uintptr_t) to, (uintptr_t) from, bytes, NULL);
    return leave(status == ORIEL_CUDA_SUCCESS ? cuStreamSynchronize(NULL) : status);
}

static int host_register(int device, void *memory, size_t bytes)
{
    (void) device;
    enter();
    return leave(cuMemHostRegister_v2(memory, bytes, ORIEL_CU_MEMHOSTREGISTER_PORTABLE));
}

/* The stand-in keeps what is pinned. */
static int host_unregister(int device, void *memory)
{
    (void) device, (void) memory;
    return OPAL_SUCCESS;
}

/* pml ob1 asks for these while it starts, and uses them only to send device memory. */
static int create_stream(int device, opal_accelerator_stream_t **stream)
{
    (void) device;
    *stream = OBJ_NEW(opal_accelerator_stream_t);
    return OPAL_SUCCESS;
}

static int create_event(int device, opal_accelerator_event_t **event)
{
    (void) device;
    *event = OBJ_NEW(opal_accelerator_event_t);
    return OPAL_SUCCESS;
}

static int get_device_pci_attr(int device, opal_accelerator_pci_attr_t *attributes)
{
    (void) device, (void) attributes;
    return OPAL_ERR_NOT_IMPLEMENTED;
}

static opal_accelerator_base_module_t *start(void)
{
    static opal_accelerator_base_module_t module = {.check_addr = check_addr,
                                                    .create_stream = create_stream,
                                                    .create_event = create_event,
                                                    .mem_copy = mem_copy,
                                                    .get_address_range = get_address_range,
                                                    .host_register = host_register,
                                                    .host_unregister = host_unregister,
                                                    .get_device_pci_attr = get_device_pci_attr,
                                                    .get_buffer_id = get_buffer_id};
    return cuInit(0) == ORIEL_CUDA_SUCCESS ? &module : NULL;
}

static void stop(opal_accelerator_base_module_t *module)
{
    (void) module;
}

opal_accelerator_base_component_t mca_accelerator_standin_component = {
    .base_version = {OPAL_ACCELERATOR_BASE_VERSION_1_0_0, .mca_component_name = "standin"},
    .accelerator_init = start,
    .accelerator_finalize = stop,
};

#endif
