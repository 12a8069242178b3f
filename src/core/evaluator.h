// Turns a request, which has been checked, into loops of a back end.
#pragma once

#include "core/backend.h"
#include "core/request.h"

namespace tinyenc {

/// Takes its scratch from `call.workspace`.
void evaluate(const AnyModel& model, const Request& request, const Call& call, Backend& backend);

/// The workspace that `evaluate` takes. It reads no array, and looks only at which are null.
std::size_t workspace_size(const AnyModel& model, const Request& request, const Call& call,
                           Backend& backend);

/// A tape holds the features if they come from tables, and then whatever the back end keeps.
TapeLayout tape_layout(const AnyModel& model, DType input_dtype, const Call& call,
                       const Backend& backend);

}  // namespace tinyenc
