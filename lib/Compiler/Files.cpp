//===- Files.cpp - Whole files --------------------------------------------===//

#include "gg/Compiler/Files.h"

#include "llvm/Support/Error.h"
#include "llvm/Support/FileSystem.h"
#include "llvm/Support/raw_ostream.h"

#include <cstdlib>

using namespace gg;
namespace fs = llvm::sys::fs;

Result<std::string> gg::readAll(int descriptor, size_t limit) {
  std::string contents;
  char chunk[1 << 14];
  while (contents.size() <= limit) {
    llvm::Expected<size_t> count = fs::readNativeFile(descriptor, chunk);
    if (!count)
      return invalidArgument(toString(count.takeError()));
    if (*count == 0)
      break;
    contents.append(chunk, *count);
  }
  return contents;
}

Result<std::string> gg::readFile(const llvm::Twine &path, size_t limit) {
  auto failure = [&](const std::string &why) {
    return invalidArgument("cannot read '" + path.str() + "': " + why);
  };
  int descriptor = -1;
  if (const std::error_code error = fs::openFileForRead(path, descriptor))
    return failure(error.message());
  Result<std::string> contents = readAll(descriptor, limit);
  std::ignore = fs::closeFile(descriptor);
  return contents.failed() ? failure(contents.status().message) : std::move(contents);
}

Status gg::writeAndClose(int descriptor, llvm::StringRef contents) {
  llvm::raw_fd_ostream stream(descriptor, /*shouldClose=*/false, /*unbuffered=*/true);
  stream << contents;
  const std::error_code writing = stream.error(), closing = fs::closeFile(descriptor);
  stream.clear_error();
  return writing || closing ? invalidArgument((writing ? writing : closing).message()) : Status();
}

Status gg::writeFile(const llvm::Twine &path, llvm::StringRef contents) {
  int descriptor = -1;
  const std::error_code error = fs::openFileForWrite(path, descriptor);
  Status status = error ? invalidArgument(error.message()) : writeAndClose(descriptor, contents);
  if (status.failed())
    status.message = "cannot write '" + path.str() + "': " + status.message;
  return status;
}

llvm::StringRef gg::environment(const char *name) { return std::getenv(name); }
