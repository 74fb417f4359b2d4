/* Python with the sanitizers' run time, which must be the first library of a process that loads the sanitized core.
   `make test-sanitized` puts this in its environment, so that the tests' other programs run as they always do. */
#include <Python.h>

const char* __asan_default_options(void) { return "detect_leaks=0:allocator_may_return_null=1"; }

int main(int argc, char** argv) { return Py_BytesMain(argc, argv); }
