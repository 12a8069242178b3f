// Preloaded into a test's process, this prints each fsync and rename, and can make one go wrong:
// FAULT="rename 2 EIO" fails the second rename, and "rename 2 KILL" dies before it.
#include <dlfcn.h>
#include <errno.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

static bool goes_wrong(const char* call, int count) {
  char start[32];
  const int length = snprintf(start, sizeof start, "%s %d ", call, count);
  const char* fault = getenv("FAULT");
  if (!fault || strncmp(fault, start, length) != 0) return false;
  if (strcmp(fault + length, "KILL") == 0) raise(SIGKILL);
  errno = EIO;
  return true;
}

extern "C" int fsync(int descriptor) {
  static int count = 0;
  struct stat status;
  fstat(descriptor, &status);
  dprintf(1, "fsync %s\n", S_ISDIR(status.st_mode) ? "folder" : "file");
  if (goes_wrong("fsync", ++count)) return -1;
  return reinterpret_cast<decltype(&fsync)>(dlsym(RTLD_NEXT, "fsync"))(descriptor);
}

extern "C" int rename(const char* from, const char* to) {
  static int count = 0;
  dprintf(1, "rename %s\n", strrchr(to, '/') + 1);
  if (goes_wrong("rename", ++count)) return -1;
  return reinterpret_cast<decltype(&rename)>(dlsym(RTLD_NEXT, "rename"))(from, to);
}
