// Where the library's messages go.
#pragma once

#include <functional>
#include <string_view>

namespace tinyenc {

/// How much a message matters.
enum class Severity { Debug, Info, Warning, Error };

/// A function that receives the messages. Any thread may call it.
using LogCallback = std::function<void(Severity, std::string_view message)>;

/// Sends all later messages to `callback`. The library itself never prints, so messages are dropped
/// until this is called, and again after it is called with an empty function.
void set_log_callback(LogCallback callback);

}  // namespace tinyenc
