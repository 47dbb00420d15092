/* For configure: compares what Open MPI's headers say with what its libraries were built with. */
#include "ompi_config.h"

#include <stdio.h>
#include <string.h>

#include "ompi/communicator/communicator.h"
#include "ompi/datatype/ompi_datatype.h"
#include "ompi/mca/bml/bml.h"
#include "ompi/op/op.h"
#include "ompi/request/request.h"
#include "ompi/win/win.h"
#include "opal/datatype/opal_convertor.h"
#include "opal/mca/rcache/rcache.h"
#include "opal/runtime/opal.h"

static int misfits;

static void compare(const opal_class_t *class, size_t size)
{
    if (class->cls_sizeof != size) {
        printf("%s has %zu bytes in the headers, but %zu in the library\n", class->cls_name, size,
               class->cls_sizeof);
        misfits++;
    }
}

#define COMPARE(type) compare(OBJ_CLASS(type), sizeof(type))

int main(void)
{
    if (strcmp(opal_version_string, OPAL_IDENT_STRING) != 0) {
        printf("the headers are of %s, but the library is of %s\n", OPAL_IDENT_STRING,
               opal_version_string);
        misfits++;
    }
    COMPARE(opal_list_item_t);
    COMPARE(opal_mutex_t);
    COMPARE(opal_proc_t);
    COMPARE(opal_convertor_t);
    COMPARE(mca_rcache_base_registration_t);
    COMPARE(mca_bml_base_endpoint_t);
    COMPARE(ompi_communicator_t);
    COMPARE(ompi_datatype_t);
    COMPARE(ompi_group_t);
    COMPARE(ompi_op_t);
    COMPARE(ompi_request_t);
    COMPARE(ompi_win_t);
    return misfits != 0;
}
