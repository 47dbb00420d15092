/* One line of orielrun --check, with a second for the remedy. Only rank 0 prints. */
#ifndef ORIEL_PROBE_FINDING_H
#define ORIEL_PROBE_FINDING_H

__attribute__((format(printf, 2, 3))) void found(const char *subject, const char *format, ...);

__attribute__((format(printf, 3, 4))) void missing(const char *subject, const char *remedy,
                                                   const char *format, ...);

/** The number that follows `label` at the start of a line of the file; -1 if there is none. */
long number_in_file(const char *path, const char *label);

#endif /* ORIEL_PROBE_FINDING_H */
