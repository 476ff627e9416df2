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

struct Program {
  explicit Program(const std::string& path)
      : terms(static_cast<const TermCode*>(load(path, "lampinn_program"))) {}
  const TermCode* terms;
};

// Takes addresses of buffers that the caller has checked and keeps alive.
template <class real>
class Engine {
 public:
  explicit Engine(const std::string& path)
      : engine(*static_cast<const EngineOf<real>*>(load(path, "lampinn_engine"))) {}

  void run(const Program& program, std::uintptr_t job, int threads) const {
    Runner<real>(engine, program.terms, *reinterpret_cast<const JobOf<real>*>(job)).run(threads);
  }

  void gram(std::uintptr_t rows, int64 matrices, int count, int64 length, std::uintptr_t out,
            int threads) const {
    ::gram(engine, reinterpret_cast<const real*>(rows), matrices, count, length,
           reinterpret_cast<real*>(out), threads);
  }

  static void define(py::module_& module, const char* name) {
    py::class_<Engine>(module, name)
        .def(py::init<const std::string&>())
        .def("run", &Engine::run, py::call_guard<py::gil_scoped_release>())
        .def("gram", &Engine::gram, py::call_guard<py::gil_scoped_release>());
  }

 private:
  const EngineOf<real>& engine;
};

}  // namespace

PYBIND11_MODULE(_runtime, module) {
  py::class_<Program>(module, "Program").def(py::init<const std::string&>());
  Engine<float>::define(module, "FloatEngine");
  Engine<double>::define(module, "DoubleEngine");
}
