// A model's calls, on arrays that a record describes or on PyTorch's tensors.
#pragma once

#include "api/planned_call.h"
#include "bindings/arguments.h"
#include "platform/process.h"
#include "platform/processors.h"

namespace tinyenc::bindings {
namespace {

namespace py = pybind11;

/// Tensors are read through Python, so that the build needs no libtorch.
struct TensorMember {
  PyObject* name;

  explicit TensorMember(const char* text) : name(PyUnicode_InternFromString(text)) {}
  py::object of(py::handle tensor) const {
    return result_of([&] { return PyObject_GetAttr(tensor.ptr(), name); });
  }
  py::object called_on(py::handle tensor) const {
    return result_of([&] { return PyObject_CallMethodNoArgs(tensor.ptr(), name); });
  }
};

void* address_of(py::handle tensor) {
  static const TensorMember data_ptr("data_ptr");
  return tensor.is_none() ? nullptr : PyLong_AsVoidPtr(data_ptr.called_on(tensor).ptr());
}

/// Faulting in fresh small pages can cost as much as the work that fills them.
void prepare_to_fill(void* memory, std::size_t n_bytes, const Call& call) {
  if (call.device == cpu_device && n_bytes >= 4 << 20) platform::advise_huge_pages(memory, n_bytes);
}

/// `allocate` gives a tensor of so many bytes. On the CPU it may be None.
void run_in_workspace(const Model& model, const Request& request, Call call, std::size_t n_bytes,
                      py::handle allocate) {
  std::byte small[16 << 10];
  std::unique_ptr<std::byte[]> large;
  py::object tensor;
  call.workspace = {small, n_bytes};
  if (n_bytes > 0 && (call.device != cpu_device || !allocate.is_none())) {
    tensor = result_of([&] { return PyObject_CallFunction(allocate.ptr(), "n", n_bytes); });
    call.workspace = {static_cast<std::byte*>(address_of(tensor)), n_bytes};
  } else if (n_bytes > sizeof small) {
    large.reset(new std::byte[n_bytes]);
    call.workspace = {large.get(), n_bytes};
    prepare_to_fill(large.get(), n_bytes, call);
  }
  const SignalWatch signals;
  const ReleasedGil gil;
  run_planned(model, request, call);
}

void run_request(const Model& model, py::handle record, Call call, py::handle allocate) {
  const auto view = [&](const char* name) { return field<std::optional<View>>(record, name); };
  call.tape = view("tape").value_or(View{});
  const Request request{Operation(field<int>(record, "operation")),
                        field<View>(record, "x"),
                        field<Params>(record, "params"),
                        field<Direction>(record, "direction"),
                        view("dy").value_or(View{}),
                        view("y"),
                        view("dx")};
  run_in_workspace(model, request, call, plan_workspace(model, request, call), allocate);
}

/// See `bind_to_tensors` in `_core.pyi`.
struct TensorCalls {
  Model model;
  Call bound;
  TapeLayout tape_layout;
  py::object types, ask, allocate;
  int most_threads = platform::cpu_quota().value_or(INT_MAX);
  PlannedCall plans[4] = {};  ///< by operation; the GIL guards them

  Call present_options() const {
    Call call = bound;
    const py::object answer = result_of([&] { return PyObject_CallNoArgs(ask.ptr()); });
    if (call.device == cpu_device) {
      call.n_threads = std::min<int>(PyLong_AsLong(answer.ptr()), most_threads);
    } else {
      call.stream = PyLong_AsVoidPtr(PyTuple_GET_ITEM(answer.ptr(), 0));
      call.deterministic = PyTuple_GET_ITEM(answer.ptr(), 1) == Py_True;
    }
    return call;
  }

  DType dtype_of(py::handle tensor) const {
    static const TensorMember dtype("dtype");
    return DType(PyLong_AsLong(py::object(types[dtype.of(tensor)]).ptr()));
  }

  std::optional<View> matrix(py::handle tensor) const {
    static const TensorMember shape("shape"), stride("stride");
    if (tensor.is_none()) return {};
    const py::object sizes = shape.of(tensor), strides = stride.called_on(tensor);
    if (PyTuple_GET_SIZE(sizes.ptr()) != 2) throw py::value_error("expected a tensor of two axes");
    const auto at = [](py::handle pair, int i) {
      return PyLong_AsLongLong(PyTuple_GET_ITEM(pair.ptr(), i));
    };
    return View{address_of(tensor), dtype_of(tensor), at(sizes, 0),
                at(sizes, 1),       at(strides, 0),   at(strides, 1)};
  }

  /// A result is dense, so its address is all that we need to ask.
  std::optional<View> result(py::handle tensor, DType dtype, std::int64_t n_points,
                             std::int64_t width) const {
    if (tensor.is_none()) return {};
    const View view{address_of(tensor), dtype, n_points, width};
    prepare_to_fill(view.data, n_points * width * size_of(dtype), bound);
    return view;
  }

  /// A saved-tensor hook or a trace for another device may have changed a tape, which is optional.
  View usable(View tape, std::int64_t n_points) const {
    const auto [dtype, width] = tape_layout;
    const bool fits = tape.dtype == dtype && tape.n_points == n_points && tape.n_features == width;
    const bool is_dense = tape.feature_stride == 1 && tape.point_stride == width;
    return fits && is_dense && reinterpret_cast<Address>(tape.data) % 16 == 0 ? tape : View{};
  }

  void run(PyObject* const* arguments, Py_ssize_t n_arguments) {
    static const TensorMember numel("numel");
    auto next = [&, i = 0]() mutable { return i < n_arguments ? arguments[i++] : Py_None; };
    Call call = present_options();
    Request request{Operation(PyLong_AsLong(next())), matrix(next()).value(), {}};
    const ConstView& x = request.x;
    const py::handle params = next();
    request.params = {address_of(params), dtype_of(params),
                      PyLong_AsUnsignedLongLong(numel.called_on(params).ptr())};
    call.tape = usable(matrix(next()).value_or(View{}), x.n_points);
    if (request.operation == Operation::Forward) {
      prepare_to_fill(call.tape.data, call.tape.n_points * call.tape.n_features * size_of(x.dtype),
                      call);
    }
    request.y = result(next(), call.network_dtype, x.n_points, model.n_output_dims());
    request.dy = matrix(next()).value_or(View{});
    request.dx = result(next(), x.dtype, x.n_points, x.n_features);
    request.params.gradient = result(next(), x.dtype, 1, model.n_params()).value_or(View{}).data;
    if (request.params.gradient) request.params.mode = GradientMode::Overwrite;
    request.direction = {matrix(next()), address_of(next()), matrix(next())};
    const std::size_t n_bytes = plans[int(request.operation)].workspace_size(model, request, call);
    run_in_workspace(model, request, call, n_bytes, allocate);
  }
};

/// Python calls this directly, since pybind11's dispatch takes as long as a small call's work.
PyObject* run_on_tensors(PyObject* capsule, PyObject* const* arguments, Py_ssize_t n_arguments) {
  try {
    static_cast<TensorCalls*>(PyCapsule_GetPointer(capsule, nullptr))->run(arguments, n_arguments);
    Py_RETURN_NONE;
  } catch (const std::exception&) {
    // It is still pybind11 that turns an error into Python's.
    const py::cpp_function fail(
        [error = std::current_exception()] { std::rethrow_exception(error); });
    return PyObject_CallNoArgs(fail.ptr());
  }
}

py::object bind_to_tensors(const Model& model, Call call, int input_dtype, py::object types,
                           py::object ask, py::object allocate) {
  static PyMethodDef method{"run", std::bit_cast<PyCFunction>(&run_on_tensors), METH_FASTCALL, ""};
  const TapeLayout tape = model.tape_layout(DType(input_dtype), call);
  const py::capsule calls(new TensorCalls{model, call, tape, types, ask, allocate},
                          [](void* owned) { delete static_cast<TensorCalls*>(owned); });
  return result_of([&] { return PyCFunction_New(&method, calls.ptr()); });
}

}  // namespace
}  // namespace tinyenc::bindings
