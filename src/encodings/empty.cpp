#include "config/part.h"

namespace tinyenc::encodings {
namespace {

Part read(Reader&, Inputs inputs) { return Part(inputs.count); }

}  // namespace

Kind Empty() { return {{{"Empty"}, "Takes its inputs and gives no outputs."}, read}; }

}  // namespace tinyenc::encodings
