#include "api/optimizer.h"

#include <algorithm>
#include <utility>

#include "api/device_memory.h"
#include "config/training.h"

namespace tinyenc {
namespace {

using config::Value;
using Kind = math::OptimizerKind;

/// A count of bytes above this could overflow, and no machine has that much memory.
constexpr double max_state_values = 0x1p50;

void note(config::Report& report, Severity severity, const OptimizerNode& node, const char* key,
          std::string message) {
  report.diagnostics.push_back({severity, config::path_to(node.path, key), std::move(message)});
}

const char* otype_of(const OptimizerNode& node) {
  return config::optimizer_family().otypes[static_cast<int>(node.schedule.kind)].choice.name;
}

math::StepMemory* memory_in(float* scratch) {
  return reinterpret_cast<math::StepMemory*>(scratch + max_partial_sums);
}

/// Walks a canonical config in the order of the stack, whose next index is `node`.
Value with_decayed_rates(const Value& config, const OptimizerStack& stack,
                         std::span<const std::uint32_t> counters, std::size_t& node, float factor) {
  if (config.is(Value::Type::Array)) {
    Value list = Value::Type::Array;
    for (const Value& entry : config.items()) {
      list.push(with_decayed_rates(entry, stack, counters, node, factor));
    }
    return list;
  }
  const math::Schedule& schedule = stack[node].schedule;
  if (schedule.kind == Kind::ExponentialDecay) {
    factor *= math::decay_factor(schedule, counters[1 + 2 * node]);
  }
  ++node;
  Value result = Value::Type::Object;
  for (const std::string& key : config.keys()) {
    const Value& value = *config.find(key);
    result.add(key, key == "nested" ? with_decayed_rates(value, stack, counters, node, factor)
                    : key == "learning_rate" ? Value(float(value.number()) * factor)
                                             : value);
  }
  return result;
}

}  // namespace

Optimizer::Optimizer(const Value& config, std::optional<ParamsLayout> layout,
                     config::Report& report) {
  config::Reader reader(config, "optimizer", report);
  stack_ = config::read_optimizer(reader);
  canonical_ = reader.canonical();
  if (!reader.ok() || !layout) return;
  layout_ = std::move(*layout);
  for (const std::uint64_t size : layout_.matrices) {
    if (size > layout_.size - matrix_bounds_.back()) {
      throw std::invalid_argument("matrices: they hold more than the " +
                                  std::to_string(layout_.size) + " values of the parameters");
    }
    matrix_bounds_.push_back(matrix_bounds_.back() + size);
  }
  places_.resize(stack_.size());
  place(0, 0, layout_.n_before + layout_.size + layout_.n_after, true, report);
}

Optimizer::Range Optimizer::own_part_of(std::uint64_t begin, std::uint64_t end) const {
  const auto own = [&](std::uint64_t index) {
    return std::clamp(index, layout_.n_before, layout_.n_before + layout_.size) - layout_.n_before;
  };
  return {own(begin), own(end)};
}

/// `is_inferred` says that no optimizer around this one has inference parameters of its own.
void Optimizer::place(int node, std::uint64_t begin, std::uint64_t end, bool is_inferred,
                      config::Report& report) {
  const Range range = own_part_of(begin, end);
  const math::Schedule& schedule = stack_[node].schedule;
  places_[node] = {range, static_cast<int>(arrays_.size())};
  const auto add_array = [&](const char* name) -> OptimizerArray& {
    return arrays_.emplace_back(OptimizerArray{stack_[node].path + "." + name, range.size()});
  };
  const auto add_inference_params = [&](const char* name) {
    if (std::exchange(is_inferred, false)) {
      inference_ranges_.push_back({places_[node].first_array, range.begin, range.size()});
    }
    add_array(name).first_param = range.begin;
  };
  switch (schedule.kind) {
    case Kind::Adam:
      for (int i = 0; const char* name : {"first_moments", "second_moments", "param_steps"})
        add_array(name).place_in_adam = i++;
      [[fallthrough]];
    case Kind::Sgd:
      return parts_.push_back({node, range});
    case Kind::Novograd:
      add_array("first_moments");
      add_array("per_layer_second_moments").row_size = add_novograd_groups(node, range);
      return;
    case Kind::Composite:
      return place_entries(node, begin, end, is_inferred, report);
    case Kind::Ema:
      add_inference_params("weights_ema");
      break;
    case Kind::Lookahead:
      add_inference_params("weights_lookahead");
      break;
    case Kind::Average:
      add_inference_params("weights_average");
      add_inference_params("weights_samples");
      arrays_.back().n_rows = schedule.period;
      if (double(schedule.period) * double(range.size()) > max_state_values) {
        note(report, Severity::Error, stack_[node], "n_samples",
             "so many copies of the parameters would not fit in any memory");
      }
      break;
    case Kind::Batched:
      add_array("summed_gradients");
      break;
    default:
      break;
  }
  place(node + 1, begin, end, is_inferred, report);
}

void Optimizer::place_entries(int node, std::uint64_t begin, std::uint64_t end, bool is_inferred,
                              config::Report& report) {
  for (int entry = node + 1; entry < std::ssize(stack_); ++entry) {
    if (stack_[entry].schedule.parent != node) continue;
    const std::uint64_t count = stack_[entry].n_params;
    const auto refuse = [&](const std::string& message) {
      note(report, Severity::Error, stack_[entry], "n_params_to_optimize", message);
    };
    if (count > end - begin) {
      return refuse("expected at most the " + std::to_string(end - begin) +
                    " parameters that are left, got " + std::to_string(count));
    }
    const std::uint64_t cut = own_part_of(begin, begin + count).end;
    if (const auto above = std::ranges::lower_bound(matrix_bounds_, cut);
        above != matrix_bounds_.end() && *above != cut) {
      return refuse("this entry would end inside a matrix; " +
                    std::to_string(count + *above - cut) + " would take all of it");
    }
    place(entry, begin, begin + count, is_inferred, report);
    begin += count;
  }
  if (begin == end) return;
  note(report, Severity::Warning, stack_[node], "nested",
       "the entries leave the last " + std::to_string(end - begin) +
           " parameters over, so those never change");
  parts_.push_back({node, own_part_of(begin, end)});
}

int Optimizer::add_novograd_groups(int node, Range range) {
  int n_groups = 0;
  while (range.size() > 0) {
    const auto next = std::ranges::upper_bound(matrix_bounds_, range.begin);
    const std::uint64_t end = next == matrix_bounds_.end() ? range.end : std::min(*next, range.end);
    parts_.push_back({node, {range.begin, end}, n_groups++});
    range.begin = end;
  }
  return n_groups;
}

Optimizer Optimizer::with_changes(const Value& changes) const {
  const Value merged = config::with_changes(canonical_, changes);
  config::Report report, of_layout;
  const OptimizerStack stack = Optimizer(merged, std::nullopt, report).stack_;
  const auto refuse = [&](const OptimizerNode& node, const char* key, const std::string& reason) {
    throw ConfigError({{Severity::Error, config::path_to(node.path, key), reason}});
  };
  // This comes first, since the old keys would seem unknown to the new otype.
  for (std::size_t i = 0; i < std::min(stack.size(), stack_.size()); ++i) {
    if (stack[i].path != stack_[i].path || stack[i].schedule.kind == stack_[i].schedule.kind)
      continue;
    refuse(stack_[i], "otype",
           std::string("this cannot change from ") + otype_of(stack_[i]) + " to " +
               otype_of(stack[i]) + "; make a new one, and give it the parameters");
  }
  report.conclude(/*strict=*/true);
  const std::string sizes_state = "this cannot change, since it sizes the state";
  if (stack.size() != stack_.size()) refuse(stack_[0], "nested", sizes_state);
  for (std::size_t i = 0; i < stack.size(); ++i) {
    const OptimizerNode &before = stack_[i], &after = stack[i];
    if (before.n_params != after.n_params) refuse(before, "n_params_to_optimize", sizes_state);
    if (before.schedule.kind == Kind::Average && before.schedule.period != after.schedule.period) {
      refuse(before, "n_samples", sizes_state);
    }
  }
  // The shares are as they were, so the layout has nothing new to report.
  return Optimizer(merged, layout_, of_layout);
}

bool Optimizer::differs_only_in_rates(const Optimizer& other) const {
  const auto without_rates = [](const Optimizer& optimizer) {
    std::size_t node = 0;
    const std::vector<std::uint32_t> counters(optimizer.n_counters());
    return with_decayed_rates(optimizer.canonical_, optimizer.stack_, counters, node, 0).json();
  };
  return without_rates(*this) == without_rates(other);
}

float Optimizer::first_rate() const {
  return std::ranges::find_if(
             stack_, [](const OptimizerNode& node) { return node.schedule.kind <= Kind::Novograd; })
      ->schedule.learning_rate;
}

const char* Optimizer::unshardable_otype() const {
  for (const OptimizerNode& node : stack_) {
    const Kind kind = node.schedule.kind;
    if (kind == Kind::Novograd || kind == Kind::Average || kind == Kind::Composite) {
      return otype_of(node);
    }
  }
  return nullptr;
}

Value Optimizer::decayed(std::span<const std::uint32_t> counters) const {
  if (counters.size() != n_counters()) {
    throw std::invalid_argument("counters: expected " + std::to_string(n_counters()) + " values");
  }
  std::size_t node = 0;
  return with_decayed_rates(canonical_, stack_, counters, node, 1);
}

math::Segment Optimizer::segment_of(const Part& part, const OptimizerStep& step) const {
  const auto begin = part.range.begin, end = part.range.end;
  const auto array = [&](int node, int index) {
    return step.state[places_[node].first_array + index] + (begin - places_[node].range.begin);
  };
  const OptimizerNode& rule = stack_[part.node];
  math::Segment segment{};
  segment.size = end - begin;
  segment.n_matrix_params = std::clamp(matrix_bounds_.back(), begin, end) - begin;
  segment.params = step.params + begin;
  segment.gradient = step.gradient + begin;
  if (step.half_params)
    segment.half_params = static_cast<unsigned short*>(step.half_params) + begin;
  segment.clears_gradient = step.clears_gradient;
  segment.memory = memory_in(step.scratch);
  segment.rule = rule.schedule.kind;
  segment.rule_index = part.node;
  segment.for_matrices = rule.for_matrices;
  segment.for_tables = rule.for_tables;
  if (segment.rule == Kind::Adam) {
    segment.first_moments = array(part.node, 0);
    segment.second_moments = array(part.node, 1);
    segment.param_steps = array(part.node, 2);
    segment.interleaves_moments = step.interleaves_moments;
  } else if (segment.rule == Kind::Novograd) {
    segment.first_moments = array(part.node, 0);
    segment.second_moments = step.state[places_[part.node].first_array + 1] + part.group;
  } else if (segment.rule == Kind::Composite) {
    segment.rule = Kind::Frozen;
    segment.for_matrices.is_frozen = segment.for_tables.is_frozen = true;
  }
  for (int node = rule.schedule.parent; node >= 0; node = stack_[node].schedule.parent) {
    const math::Schedule& schedule = stack_[node].schedule;
    if (schedule.kind == Kind::Composite || schedule.kind == Kind::ExponentialDecay) continue;
    const bool has_samples = schedule.kind == Kind::Average;
    segment.wrappers[segment.n_wrappers++] = {
        schedule.kind,
        node,
        schedule.period,
        stack_[node].alpha,
        array(node, 0),
        has_samples ? array(node, 1) : nullptr,
        has_samples ? static_cast<math::i64>(places_[node].range.size()) : 0};
  }
  std::reverse(segment.wrappers, segment.wrappers + segment.n_wrappers);
  return segment;
}

void Optimizer::step(const OptimizerStep& step, TrainingBackend& backend) const {
  if (step.state.size() != arrays_.size()) {
    throw std::invalid_argument("state: expected " + std::to_string(arrays_.size()) + " arrays");
  }
  math::StepStart start{step.loss_terms.data(),
                        static_cast<int>(step.loss_terms.size()),
                        step.terms_to_clear,
                        {step.losses[0], step.losses[1]},
                        step.gradient,
                        static_cast<math::i64>(step.n_checked),
                        step.is_captured,
                        step.counters,
                        reinterpret_cast<math::Counters*>(step.counters + 1),
                        memory_in(step.scratch),
                        step.notice,
                        static_cast<int>(stack_.size()),
                        {}};
  for (std::size_t i = 0; i < stack_.size(); ++i) {
    start.schedules[i] = stack_[i].schedule;
    start.schedules[i].learning_rate *= step.rate_factor;
  }
  for (const Part& part : parts_) {
    if (part.range.size() > 0) backend.prepare_update(segment_of(part, step));
  }
  backend.start_step(start, step.scratch);
  for (const Part& part : parts_) {
    if (part.range.size() > 0) backend.update(segment_of(part, step), step.scratch);
  }
}

void Optimizer::send_rates(float factor, float* scratch, const Call& call) const {
  if (is_being_captured(call)) {
    throw std::runtime_error(
        "a learning rate cannot change during the capture of a CUDA graph, which would repeat that "
        "one value; change it between replays");
  }
  math::StepMemory::Rates rates{.are_given = 1, .of = {}};
  for (std::size_t i = 0; i < stack_.size(); ++i) {
    rates.of[i] = stack_[i].schedule.learning_rate * factor;
  }
  copy_bytes(&memory_in(scratch)->rates, &rates, sizeof rates, call);
}

}  // namespace tinyenc
