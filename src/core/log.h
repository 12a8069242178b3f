#pragma once

#include "tinyenc/log.h"

namespace tinyenc {

/// Reports to the callback, if there is one.
void log(Severity severity, std::string_view message);

}  // namespace tinyenc
