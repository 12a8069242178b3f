// Checkpoints. Python allocates the arrays, and the core judges and fills them.
#include "bindings/files.h"
#include "bindings/text.h"
#include "bindings/trainer_in_use.h"
#include "checkpoint/contents.h"
#include "checkpoint/description.h"
#include "checkpoint/drafts.h"
#include "checkpoint/formats.h"
#include "checkpoint/rounded_tables.h"

namespace tinyenc::bindings {
namespace {

using namespace checkpoint;
using namespace py::literals;
using Tensors = std::map<std::string, TensorView>;

void translate_rejection(std::exception_ptr thrown) {
  try {
    std::rethrow_exception(thrown);
  } catch (const CheckpointError& error) {
    const py::object type = py::module_::import("tinyenc").attr("CheckpointError");
    PyErr_SetObject(type.ptr(), to_python(error.what()).ptr());
  }
}

TensorView tensor_of(std::string_view dtype, std::vector<std::uint64_t> shape, Address address) {
  std::size_t element = 0;
  while (elements.at(element).name != dtype) ++element;
  return {Element(element), std::move(shape), pointer(address)};
}

Shapes shapes_in(const Safetensors& file) {
  Shapes shapes;
  for (const auto& [name, entry] : file.entries()) shapes[name] = entry.shape;
  return shapes;
}

void require_real(const Container& container, const Shapes& shapes) {
  container.require(shapes);
  for (const auto& [name, shape] : shapes) container.tensors().element_of(name, true);
}

using Addresses = std::map<std::string, Address>;

std::map<std::string, std::byte*> places_at(const Addresses& addresses) {
  std::map<std::string, std::byte*> places;
  for (const auto& [name, address] : addresses) places[name] = pointer<std::byte>(address);
  return places;
}

void bind_readers(py::module_& module) {
  module.def("format_of", [](std::string_view start) { return int(format_of(start)); });
  module.def("require_file", require_file);
  module.def(
      "read_metadata", [](const fs::path& path) { return verified_metadata(Container(path)); },
      Interruptible());
  module.def("check_state", check_state);
  module.def("checkpoint_schema", description_schema);

  py::class_<Safetensors>(module, "Safetensors")
      .def(py::init<fs::path>())
      .def_property_readonly("shapes", shapes_in)
      .def_property_readonly("description", &Safetensors::description)
      .def("dtype_of",
           [](const Safetensors& self, const std::string& name, bool must_be_real) {
             return facts_of(self.element_of(name, must_be_real)).name;
           })
      .def(
          "read",
          [](const Safetensors& self, const std::string& name, Address into) {
            self.read(self.entries().at(name), pointer<std::byte>(into));
          },
          Interruptible());

  py::class_<Container>(module, "Container")
      .def(py::init<fs::path>())
      .def_property_readonly("tensors", &Container::tensors)
      .def_property_readonly("kind",
                             [](const Container& self) { return kind_of(self.description()); })
      .def_property_readonly(
          "metadata", [](const Container& self) { return self.description()["metadata"].text(); })
      .def("check_members", [](const Container& self,
                               std::string_view kind) { check_members(self.description(), kind); })
      .def("require", require_real)
      .def(
          "read", [](const Container& self, const Addresses& into) { self.read(places_at(into)); },
          Interruptible())
      .def("contents", contents_of, Interruptible());

  py::class_<StoredModel>(module, "StoredModel")
      .def_readonly("name", &StoredModel::name)
      .def_readonly("tensor", &StoredModel::tensor)
      .def_property_readonly("model", [](const StoredModel& self) { return self.model; })
      .def_readonly("metadata", &StoredModel::metadata)
      .def_readonly("warning", &StoredModel::warning)
      .def_readonly("has_rounded_tables", &StoredModel::has_rounded_tables);

  py::class_<Loaded>(module, "LoadedTensor")
      .def_property_readonly("dtype",
                             [](const Loaded& self) { return facts_of(self.element).name; })
      .def_readonly("shape", &Loaded::shape);

  py::class_<StoredTraining>(module, "StoredTraining")
      .def_readonly("loss", &StoredTraining::loss)
      .def_readonly("optimizer", &StoredTraining::optimizer)
      .def_property_readonly("dtype",
                             [](const StoredTraining& self) { return name_of(self.dtype); })
      .def_readonly("counters", &StoredTraining::counters);

  py::class_<Contents>(module, "StoredContents")
      .def_readonly("is_field", &Contents::is_field)
      .def_readonly("models", &Contents::models)
      .def_readonly("training", &Contents::training)
      .def_readonly("tensors", &Contents::tensors)
      .def(
          "read",
          [](const Contents& self, const Container& container, const Addresses& into) {
            self.read(container, places_at(into));
          },
          Interruptible())
      .def("choose", &Contents::choose)
      .def("require_field", &Contents::require_field);
}

void bind_writers(py::module_& module) {
  py::class_<TensorView>(module, "TensorView")
      .def(py::init(&tensor_of), "dtype"_a, "shape"_a, "address"_a);
  py::class_<ModuleView>(module, "ModuleView")
      .def(py::init<Model, TensorView, std::string, bool>(), "model"_a, "params"_a, "metadata"_a,
           "rounds_tables"_a);
  module.def("file_size", py::overload_cast<const ModuleView&>(file_size));
  module.def(
      "round_in_place",
      [](Address values, std::size_t count) { round_in_place({pointer<float>(values), count}); },
      Interruptible());
  module.def("check_suffix", check_suffix);
  module.def(
      "write_container",
      [](const fs::path& path, const std::string& members, const Tensors& tensors) {
        write(path, {description_in(members), tensors});
      },
      Interruptible());
  module.def(
      "write_model",
      [](const fs::path& path, const ModuleView& model) { write(path, draft_of(model)); },
      Interruptible());
  module.def(
      "write_field",
      [](const fs::path& path, const std::map<std::string, ModuleView>& modules,
         const Tensors& arrays,
         std::string_view metadata) { write(path, draft_of(modules, arrays, metadata)); },
      Interruptible());
  module.def(
      "write_trainer",
      [](const fs::path& path, Trainer& trainer, std::string_view metadata, const Call& call) {
        const TrainerInUse use(trainer, /*only_reads=*/true);
        write(path, draft_of(trainer, metadata, call));
      },
      Interruptible());
}

}  // namespace

void bind_checkpoint(py::module_& module) {
  py::register_local_exception_translator(translate_rejection);
  module.attr("BYTES_THAT_TELL_A_FORMAT") = bytes_that_tell_a_format;
  module.attr("MAX_METADATA_DEPTH") = max_metadata_depth;
  bind_files(module);
  bind_readers(module);
  bind_writers(module);
}

}  // namespace tinyenc::bindings
