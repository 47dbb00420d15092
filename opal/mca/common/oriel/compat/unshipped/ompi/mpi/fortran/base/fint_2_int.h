/* Open MPI's ompi/op/op.h includes a header of this name, which it does not install, for this one
 * conversion. The folder is searched last, so an installed copy wins. */
#ifndef ORIEL_COMPAT_FINT_2_INT_H
#define ORIEL_COMPAT_FINT_2_INT_H

#define OMPI_INT_2_FINT(value) ((MPI_Fint) (value))

#endif /* ORIEL_COMPAT_FINT_2_INT_H */
