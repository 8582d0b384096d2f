// Both a plain library and an extension module, on top of core.cpp.
#include <Python.h>

#include <stdexcept>

#include "core.h"

// 101, 202 and so on, if this library and its dependency agree, and nobody else counts.
extern "C" int next() {
    ++inline_count();
    return core_next();
}

extern "C" int catches() {
    try {
        core_throw();
    } catch (const std::runtime_error&) {
        return 1;
    }
    return 0;
}

extern "C" void fill(double* values, int count, double value) {
    for (int i = 0; i < count; i++) values[i] = value;
}

static PyMethodDef methods[] = {
    {"next", [](PyObject*, PyObject*) { return PyLong_FromLong(next()); }, METH_NOARGS},
    {},
};
static PyModuleDef definition = {PyModuleDef_HEAD_INIT, "solver", nullptr, -1, methods};

PyMODINIT_FUNC PyInit_solver() { return PyModule_Create(&definition); }
