// The API of Windows 10, without the macros `min` and `max`.
#pragma once

#undef _WIN32_WINNT
#define _WIN32_WINNT 0x0A00
#undef NOMINMAX
#define NOMINMAX
#define WIN32_LEAN_AND_MEAN

#include <windows.h>
