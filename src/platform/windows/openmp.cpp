// PyTorch for Windows uses Intel's library, which there has only the entry points that Clang calls.
#include "platform/openmp.h"

#include "platform/windows/system.h"

namespace tinyenc::platform {
namespace {

/// The place of a pragma in the source, which every entry point takes.
struct Place {
  int reserved = 0, flags = 2, more_reserved[2] = {};
  const char* text = ";unknown;unknown;0;0;;";
};

using Work = void(void*);
using Region = void(int* global_thread, int* team_thread, Work* work, void* data);

template <class Signature>
Signature* find(const char* name) {
  const HMODULE library = GetModuleHandleW(L"libiomp5md.dll");
  if (!library) return nullptr;
  return reinterpret_cast<Signature*>(reinterpret_cast<void*>(GetProcAddress(library, name)));
}

struct EntryPoints {
  int (*own_thread)(Place*) = find<int(Place*)>("__kmpc_global_thread_num");
  void (*ask_for)(Place*, int thread,
                  int n_threads) = find<void(Place*, int, int)>("__kmpc_push_num_threads");
  void (*fork)(Place*, int n_arguments, Region*,
               ...) = find<void(Place*, int, Region*, ...)>("__kmpc_fork_call");
};

const EntryPoints& entry_points() {
  static const EntryPoints found;
  return found;
}

}  // namespace

bool has_openmp() {
  const EntryPoints& openmp = entry_points();
  return openmp.own_thread && openmp.ask_for && openmp.fork;
}

void run_on_openmp_threads(void (*work)(void*), void* data, int n_threads) {
  static Place place;
  const EntryPoints& openmp = entry_points();
  Region* const region = [](int*, int*, Work* each, void* shared) { each(shared); };
  openmp.ask_for(&place, openmp.own_thread(&place), n_threads);
  openmp.fork(&place, 2, region, work, data);
}

}  // namespace tinyenc::platform
