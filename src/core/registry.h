// Every encoding, once. A TABLE or FIXED entry names a struct in include/tinyenc/math/; an OTHER
// entry has no maths of its own. The factory and both back ends expand this list.
#pragma once

#define TINYENC_ENCODINGS(TABLE, FIXED, OTHER) \
  TABLE(Grid)                                  \
  TABLE(Permuto)                               \
  OTHER(MultiLevelEncodingLoD)                 \
  OTHER(Planes)                                \
  OTHER(Domain)                                \
  FIXED(Identity)                              \
  OTHER(Empty)                                 \
  FIXED(Frequency)                             \
  FIXED(FourierFeatures)                       \
  FIXED(TriangleWave)                          \
  FIXED(OneBlob)                               \
  FIXED(SphericalHarmonics)                    \
  OTHER(Composite)                             \
  OTHER(NRC)

#define TINYENC_SKIP(Name)
#define TINYENC_TABLE_MATHS(X) TINYENC_ENCODINGS(X, TINYENC_SKIP, TINYENC_SKIP)
#define TINYENC_FIXED_MATHS(X) X(Constant) TINYENC_ENCODINGS(TINYENC_SKIP, X, TINYENC_SKIP)
