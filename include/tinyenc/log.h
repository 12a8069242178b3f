#pragma once

#include <functional>
#include <string_view>

namespace tinyenc {

enum class Severity { Debug, Info, Warning, Error };

using LogCallback = std::function<void(Severity, std::string_view message)>;

/// The library never prints: it reports through this callback, from any thread. Empty drops all.
void set_log_callback(LogCallback callback);

}  // namespace tinyenc
