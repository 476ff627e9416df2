// Loads compiled kernels and runs them without the GIL. It does not link libtorch.
#include <dlfcn.h>
#include <pybind11/pybind11.h>

#include <cstdint>
#include <stdexcept>
#include <string>

#include "runtime/runner.h"

namespace py = pybind11;

namespace {

// Libraries stay loaded: they are small, and another thread may be inside one.
const void* load(const std::string& path, const char* symbol) {
  void* library = dlopen(path.c_str(), RTLD_NOW | RTLD_LOCAL);
  const void* address = library ? dlsym(library, symbol) : nullptr;
  if (!address) throw std::runtime_error(dlerror());
  return address;
}

class Kernel {
 public:
  Kernel(const std::string& engine_path, const std::string& program_path)
      : engine(load(engine_path, "lampinn_engine")),
        program(static_cast<const TermCode*>(load(program_path, "lampinn_program"))) {}

  // `job` is the address of a Job whose buffers the caller has checked and keeps alive.
  void run(std::uintptr_t job, int threads) const {
    if (*static_cast<const int*>(engine) == sizeof(float)) run_as<float>(job, threads);
    else run_as<double>(job, threads);
  }

 private:
  template <class real>
  void run_as(std::uintptr_t job, int threads) const {
    Runner<real>(*static_cast<const EngineOf<real>*>(engine), program,
                 *reinterpret_cast<const JobOf<real>*>(job))
        .run(threads);
  }

  const void* engine;
  const TermCode* program;
};

}  // namespace

PYBIND11_MODULE(_runtime, module) {
  py::class_<Kernel>(module, "Kernel")
      .def(py::init<const std::string&, const std::string&>())
      .def("run", &Kernel::run, py::call_guard<py::gil_scoped_release>());
}
