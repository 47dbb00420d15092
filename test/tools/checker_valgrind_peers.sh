#!/usr/bin/env bash
# valgrind takes what other ranks wrote for initialised, and finds nothing in a correct job.
# needs: all test/tools/checked
# full: 300
source test/tools/valgrind.bash

under_valgrind 2
output_has 'ERROR SUMMARY'
reports_are_only_in no_function
