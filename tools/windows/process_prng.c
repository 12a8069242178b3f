// Wheels written in Rust, such as pydantic's, import this function, which Wine 8 lacks.
#include <windows.h>

// This needs the types of the header above.
#include <ntsecapi.h>

__declspec(dllexport) BOOL WINAPI ProcessPrng(BYTE* bytes, SIZE_T size) {
  return RtlGenRandom(bytes, (ULONG)size);
}
