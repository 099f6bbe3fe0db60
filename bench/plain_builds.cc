// The builds of plain.cc, by each compiler.
#include "contenders.h"

#include <map>

namespace {

std::map<std::string, PlainLoop *> &builds() {
  static std::map<std::string, PlainLoop *> loops;
  return loops;
}

} // namespace

bool add_plain_loop(const char *build, PlainLoop *loop) {
  return builds().emplace(build, loop).second;
}

Contenders plain_contenders(const Problem &problem) {
  Contenders contenders;
  for (const auto &[build, loop] : builds())
    contenders.push_back({"plain", build, [&problem, loop = loop] { loop(problem); }});
  return contenders;
}

std::string plain_version() {
  std::string names;
  for (const auto &build : builds())
    names += (names.empty() ? "" : ", ") + build.first;
  return names;
}
