//===- Limits.cpp - Texts that are refused before they are parsed ---------===//
//
// MLIR's parser trusts its input. A short text can cost it hours, all memory or its stack, and it
// runs in the caller's process. One pass over the characters finds the ways that are known.
//
//===----------------------------------------------------------------------===//

#include "gg/Compiler/Parse.h"

#include "mlir/Bytecode/BytecodeReader.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/ADT/StringMap.h"
#include "llvm/Support/MemoryBufferRef.h"

using namespace gg;
using llvm::StringRef;

namespace {

constexpr int kMaxNesting = 64;
/// Of a name, a number, a shape or an affine map. The last three take quadratic time.
constexpr size_t kMaxWordBytes = 1024;
/// Of an integer type's width and of a result's index, each of which sizes an allocation.
constexpr size_t kMaxDigits = 3;
/// The parsers of vector ops list a type for each element.
constexpr uint64_t kMaxVectorElements = 4096;

bool isWordCharacter(char c) { return llvm::isAlnum(c) || StringRef("_$.?").contains(c); }

/// As "i4096", "8xui4096" and "#4096" do.
bool endsInLargeCount(StringRef word) {
  StringRef stem = word.rtrim("0123456789");
  if (word.size() - stem.size() <= kMaxDigits)
    return false;
  if (!stem.consume_back("si") && !stem.consume_back("ui") && !stem.consume_back("i"))
    return stem == "#";
  return stem.empty() || (stem.back() == 'x' && isWordCharacter(stem.front()));
}

class Scanner {
public:
  explicit Scanner(StringRef text) : rest(text), expandedBytes(text.size()) {}

  /// The limit that the text is past; null if there is none.
  const char *findExcess() {
    while (!rest.empty()) {
      const StringRef token = next();
      if (token.starts_with("//") || llvm::isSpace(token.front()))
        continue;
      trackAliases(token);
      trackBrackets(token);
      if (depth > kMaxNesting)
        return "is nested deeper than the limit of 64 brackets";
      if (expandedBytes > kMaxSourceBytes)
        return "is longer than the limit of 1 MiB once its aliases are written out";
      if (token.front() == '"')
        continue;
      if (token.size() > kMaxWordBytes || affineBytes > kMaxWordBytes)
        return "has a name, number, shape or affine map longer than the limit of 1024 characters";
      if (endsInLargeCount(token))
        return "has an integer width or a result's index past the limit of 999";
      trackVector(token);
      if (vectorElements > kMaxVectorElements)
        return "has a vector with more elements than the limit of 4096";
    }
    return nullptr;
  }

  size_t unread() const { return rest.size(); }

private:
  StringRef next() {
    size_t length = 1;
    if (rest.starts_with("//")) {
      length = rest.find_first_of("\r\n");
    } else if (rest.front() == '"') {
      while (length < rest.size() && rest[length] != '"')
        length += rest[length] == '\\' ? 2 : 1;
      ++length;
    } else if (rest.starts_with("->") ||
               (affineDepth && (rest.starts_with(">=") || rest.starts_with("<=")))) {
      length = 2;
    } else if (isWordCharacter(rest.front()) || StringRef("#!@%^").contains(rest.front())) {
      length = rest.find_if_not(isWordCharacter, 1);
    }
    const StringRef token = rest.take_front(length);
    rest = rest.substr(length);
    return token;
  }

  void trackBrackets(StringRef token) {
    if (!affineDepth && (token == "affine_map" || token == "affine_set"))
      affineDepth = depth + 1;
    affineBytes = affineDepth ? affineBytes + token.size() : 0;
    if (token.size() > 1)
      return;
    depth += StringRef("([{<").contains(token);
    if (depth == 0 || !StringRef(")]}>").contains(token))
      return;
    if (--depth < affineDepth)
      affineDepth = 0;
  }

  void trackVector(StringRef token) {
    if (token == "<" && last == "vector")
      vectorElements = 1;
    else if (token == ">")
      vectorElements = 0;
    last = token;
    if (vectorElements == 0)
      return;
    for (const StringRef part : llvm::split(token, 'x'))
      if (uint64_t size = 0; !part.getAsInteger(10, size))
        vectorElements = llvm::SaturatingMultiply(vectorElements, size);
  }

  /// Aliases of aliases can double in size at each line, and a diagnostic prints them in full.
  void trackAliases(StringRef token) {
    const bool alias = token.front() == '#' || token.front() == '!';
    if (depth == 0 && alias && rest.ltrim().starts_with("=")) {
      defining = &aliasBytes[token];
      return;
    }
    if (depth == 0 && (token == "module" || StringRef("@%\"").contains(token.front())))
      defining = nullptr;
    const size_t added = alias ? aliasBytes.lookup(token) : 0;
    expandedBytes += added;
    if (defining)
      *defining += token.size() + added;
  }

  StringRef rest, last;
  int depth = 0;
  /// The depth inside the affine map or set that is being read, or 0.
  int affineDepth = 0;
  size_t affineBytes = 0;
  /// So far, of the vector type that is being read; 0 outside one.
  uint64_t vectorElements = 0;
  size_t expandedBytes;
  llvm::StringMap<size_t> aliasBytes;
  size_t *defining = nullptr;
};

} // namespace

Status gg::checkLimits(const Source &source) {
  if (source.text.size() > kMaxSourceBytes)
    return compileFailure(source.name.str() + ": error: the IR is longer than the limit of 1 MiB");
  const std::string text = decodeText(source.text);
  if (mlir::isBytecode({text, source.name}))
    return compileFailure(source.name.str() + ": error: the IR must be text here, not bytecode");
  Scanner scanner(text);
  const char *excess = scanner.findExcess();
  if (!excess)
    return {};
  const size_t line = 1 + StringRef(text).drop_back(scanner.unread()).count('\n');
  return compileFailure(
      (source.name + ":" + llvm::Twine(line) + ": error: the IR " + excess).str());
}
