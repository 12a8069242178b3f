// The little that the tests of the C++ API need. A failure is printed, and the program goes on.
#pragma once

#include <iostream>
#include <string_view>

inline int n_failures = 0;

inline void expect(bool holds, std::string_view what, int line) {
  if (!holds && ++n_failures <= 20) std::cerr << "line " << line << ": " << what << '\n';
}

template <class Error, class Action>
void expect_error(Action action, std::string_view part, int line) {
  try {
    action();
    expect(false, "nothing was thrown", line);
  } catch (const Error& error) {
    expect(std::string_view(error.what()).find(part) != part.npos, error.what(), line);
  }
}

#define EXPECT(...) expect(__VA_ARGS__, #__VA_ARGS__, __LINE__)
/// The statement throws `Error`, with `part` in its message.
#define EXPECT_ERROR(Error, part, ...) expect_error<Error>([&] { __VA_ARGS__; }, part, __LINE__)
