// The list of optimizers, and how they nest.
#include <algorithm>

#include "config/training.h"

namespace tinyenc::config {
namespace {

using Kind = math::OptimizerKind;
using Type = Value::Type;

Field share_field() {
  return {.key = "n_params_to_optimize",
          .about = "How many of the next parameters this entry trains.",
          .fallback = 0,
          .type = "integer"};
}

void read_node(Reader& reader, int parent, OptimizerStack& stack);

/// Returns the canonical form of an optimizer inside the one at `parent`.
Value read_nested(Reader& outer, const Value& config, const std::string& path, int parent,
                  OptimizerStack& stack) {
  Reader reader(config, path, outer.report(), &outer);
  if (reader.nesting() > math::max_wrappers) {
    reader.error(nullptr, "optimizers nest more than " + str(math::max_wrappers) +
                              " deep, which is the limit");
  } else if (stack.size() >= math::max_optimizers) {
    reader.error(nullptr, "there are more than " + str(math::max_optimizers) +
                              " optimizers, which is the limit");
  } else {
    read_node(reader, parent, stack);
  }
  return std::move(reader.canonical());
}

void read_entries(Reader& reader, int index, OptimizerStack& stack) {
  const auto nested =
      reader.required("optimizers", {.key = "nested",
                                     .about = "The optimizers, which take the parameters in order.",
                                     .item_fields = {share_field()}});
  if (!nested.is_given) return;
  if (!nested.value->is(Type::Array) || nested.value->items().empty()) {
    return reader.expected(nested.key, "a list of optimizers", nested.value->summary());
  }
  Value entries = Type::Array;
  for (const Value& entry : nested.value->items()) {
    const bool is_one_too_many = stack.size() >= math::max_optimizers;
    const std::string path = path_to(reader.path_of(nested.key), entries.items().size());
    entries.push(read_nested(reader, entry, path, index, stack));
    if (is_one_too_many) break;
  }
  reader.canonical().add(nested.key, std::move(entries));
}

void read_node(Reader& reader, int parent, OptimizerStack& stack) {
  const auto kind = Kind(reader.read_otype(optimizer_family().otype_field()).value.index);
  if (!reader.ok()) return;
  const int index = static_cast<int>(stack.size());
  OptimizerNode& node = stack.emplace_back();
  node.schedule.kind = kind;
  node.schedule.parent = parent;
  node.path = reader.path_of(nullptr);
  if (parent >= 0 && stack[parent].schedule.kind == Kind::Composite) {
    const auto share = reader.integer(share_field());
    reader.keep(share);
    node.n_params = share.value;
  }
  if (kind == Kind::Composite) {
    read_entries(reader, index, stack);
  } else if (kind <= Kind::Novograd) {
    read_rule(reader, node);
  } else {
    read_wrapper(reader, node);
    const auto nested = reader.optional(
        "optimizer", {.key = "nested", .about = "The optimizer inside; Adam if it is left out."});
    const Value config = nested.is_given ? *nested.value : Value(Type::Object);
    reader.canonical().add(nested.key,
                           read_nested(reader, config, reader.path_of(nested.key), index, stack));
  }
  reader.warn_of_unread_keys();
}

}  // namespace

OptimizerStack read_optimizer(Reader& reader) {
  OptimizerStack stack;
  read_node(reader, -1, stack);
  return stack;
}

Value with_changes(const Value& config, const Value& changes) {
  if (config.is(Type::Array) && changes.is(Type::Array)) {
    const auto &old_items = config.items(), &new_items = changes.items();
    Value list = Type::Array;
    for (std::size_t i = 0; i < std::max(old_items.size(), new_items.size()); ++i) {
      list.push(i >= new_items.size()   ? old_items[i]
                : i >= old_items.size() ? new_items[i]
                                        : with_changes(old_items[i], new_items[i]));
    }
    return list;
  }
  if (!config.is(Type::Object) || !changes.is(Type::Object)) return changes;
  Value object = Type::Object;
  for (const std::string& key : config.keys()) {
    const Value* change = changes.find(key);
    object.add(key, change ? with_changes(*config.find(key), *change) : *config.find(key));
  }
  for (std::size_t i = 0; i < changes.keys().size(); ++i) {
    if (!config.find(changes.keys()[i])) object.add(changes.keys()[i], changes.items()[i]);
  }
  return object;
}

const Family& optimizer_family() {
  // The order is that of `math::OptimizerKind`.
  static const Family family{
      .name = "optimizer",
      .otypes = {{{"Adam"}, "Adam, which skips the table parameters that a batch did not touch."},
                 {{"SGD"}, "Gradient descent with no momentum."},
                 {{"Novograd"}, "Normalises the gradient of each matrix, and of all the tables."},
                 {{"ExponentialDecay"}, "Lowers the learning rates inside it at fixed intervals."},
                 {{"EMA"}, "Infers with an exponential moving average of the parameters."},
                 {{"Average"}, "Infers with the mean of the parameters over the latest steps."},
                 {{"Batched"}, "Steps with the mean gradient of several batches."},
                 {{"Lookahead"}, "Infers with slow parameters that follow the trained ones."},
                 {{"Composite"}, "Gives each range of the parameters an optimizer of its own."}},
      .default_otype = "Adam",
      .read = [](Reader& reader) { read_optimizer(reader); }};
  return family;
}

}  // namespace tinyenc::config
