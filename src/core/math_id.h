// Names the maths of a leaf at run time.
#pragma once

#include "all_maths.h"
#include "core/registry.h"

namespace tinyenc {

#define TINYENC_ENUMERATOR(Name) Name,
enum class MathId {
  TINYENC_TABLE_MATHS(TINYENC_ENUMERATOR) TINYENC_FIXED_MATHS(TINYENC_ENUMERATOR)
};
#undef TINYENC_ENUMERATOR

#define TINYENC_ID_OF(Name) \
  constexpr MathId id_of(const math::Name&) { return MathId::Name; }
TINYENC_TABLE_MATHS(TINYENC_ID_OF)
TINYENC_FIXED_MATHS(TINYENC_ID_OF)
#undef TINYENC_ID_OF

constexpr const char* name_of(MathId id) {
#define TINYENC_NAME(Name) #Name,
  constexpr const char* names[] = {TINYENC_TABLE_MATHS(TINYENC_NAME)
                                       TINYENC_FIXED_MATHS(TINYENC_NAME)};
#undef TINYENC_NAME
  return names[static_cast<int>(id)];
}

}  // namespace tinyenc
