// A Python extension module that sums arrays with Kokkos, 3.4 or later.
#include <Python.h>

#include <Kokkos_Core.hpp>
#include <cstring>
#include <exception>
#include <stdexcept>
#include <vector>

namespace summation {

using Array = Kokkos::View<double*>;
using Borrowed = Kokkos::View<const double*, Kokkos::HostSpace, Kokkos::MemoryUnmanaged>;

// Like Kokkos's own state, this exists once for each copy of the module.
std::vector<Array> arrays;
enum { fresh, running, ended } state = fresh;

struct Add {
    Array values;
    KOKKOS_FUNCTION void operator()(const long i, double& sum) const { sum += values(i); }
};

// Lets other threads, and so other contexts, run meanwhile. False if it has raised an exception.
template <class Work>
bool without_gil(Work work) {
    PyThreadState* thread = PyEval_SaveThread();
    try {
        work();
    } catch (const std::exception& error) {
        PyEval_RestoreThread(thread);
        PyErr_SetString(PyExc_RuntimeError, error.what());
        return false;
    }
    PyEval_RestoreThread(thread);
    return true;
}

void require_running() {
    if (state != running) throw std::runtime_error("Kokkos is not running: call start() first");
}

void initialize(int device) {
    if (state != fresh) throw std::runtime_error("a Kokkos runtime starts only once");
#if KOKKOS_VERSION >= 30700
    Kokkos::InitializationSettings settings;
    if (device >= 0) settings.set_device_id(device);
#else
    Kokkos::InitArguments settings;
    settings.device_id = device;
#endif
    Kokkos::initialize(settings);
    state = running;
}

PyObject* start(PyObject*, PyObject* arguments) {
    PyObject* chosen = Py_None;
    if (!PyArg_ParseTuple(arguments, "|O", &chosen)) return nullptr;
    const int device = chosen == Py_None ? -1 : PyLong_AsLong(chosen);
    if (PyErr_Occurred() || !without_gil([&] { initialize(device); })) return nullptr;
    Py_RETURN_NONE;
}

PyObject* dev_copy(PyObject*, PyObject* source) {
    Py_buffer buffer;
    if (PyObject_GetBuffer(source, &buffer, PyBUF_C_CONTIGUOUS | PyBUF_FORMAT)) return nullptr;
    const bool worked = without_gil([&] {
        require_running();
        if (std::strcmp(buffer.format, "d")) throw std::runtime_error("the array is not float64");
        const Borrowed host(static_cast<const double*>(buffer.buf), buffer.len / sizeof(double));
        arrays.emplace_back(Kokkos::ViewAllocateWithoutInitializing("values"), host.size());
        Kokkos::deep_copy(arrays.back(), host);
    });
    PyBuffer_Release(&buffer);
    return worked ? PyLong_FromSize_t(arrays.size() - 1) : nullptr;
}

PyObject* reduction(PyObject*, PyObject* handle) {
    const size_t index = PyLong_AsSize_t(handle);
    double sum = 0;
    const bool worked = !PyErr_Occurred() && without_gil([&] {
        require_running();
        if (index >= arrays.size()) throw std::runtime_error("dev_copy gave no such handle");
        Kokkos::parallel_reduce("sum", arrays[index].size(), Add{arrays[index]}, sum);
    });
    return worked ? PyFloat_FromDouble(sum) : nullptr;
}

PyObject* end(PyObject*, PyObject*) {
    const bool worked = without_gil([] {
        require_running();
        arrays.clear();
        Kokkos::finalize();
        state = ended;
    });
    if (!worked) return nullptr;
    Py_RETURN_NONE;
}

PyMethodDef methods[] = {
    {"start", start, METH_VARARGS, "start(device=None): starts Kokkos."},
    {"dev_copy", dev_copy, METH_O, "dev_copy(array): copies float64s to the device; a handle."},
    {"reduction", reduction, METH_O, "reduction(handle): the sum of that copy."},
    {"end", end, METH_NOARGS, "end(): frees the copies and ends Kokkos."},
    {},
};

PyModuleDef definition = {PyModuleDef_HEAD_INIT, "summation", "Sums with Kokkos.", -1, methods};

}  // namespace summation

PyMODINIT_FUNC PyInit_summation() { return PyModule_Create(&summation::definition); }
