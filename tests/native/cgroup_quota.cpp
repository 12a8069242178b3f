// Prints the CPU quota that the stand-in files in a folder give, or 0 if they give none.
#include <cstdio>

#include "platform/processors.h"

int main(int, char** arguments) {
  std::printf("%d\n", tinyenc::platform::cgroup_quota(arguments[1]).value_or(0));
}
