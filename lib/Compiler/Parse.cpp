//===- Parse.cpp - Reading the function to compile ------------------------===//

#include "gg/Compiler/Parse.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/IR/Diagnostics.h"
#include "mlir/Parser/Parser.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/ConvertUTF.h"
#include "llvm/Support/SourceMgr.h"
#include "llvm/Support/VirtualFileSystem.h"

using namespace gg;
using namespace mlir;

namespace {

/// A diagnostic quotes its line, which may be the whole text.
constexpr size_t kMaxMessageBytes = 8192;

FailureOr<func::FuncOp> pickEntry(ModuleOp module, const Source &source, raw_ostream &errors) {
  SmallVector<func::FuncOp> functions;
  SmallVector<StringRef> names;
  for (auto function : module.getOps<func::FuncOp>()) {
    if (function.isExternal())
      continue;
    if (function.getName() == source.entry || ("@" + function.getName()).str() == source.entry)
      return function;
    functions.push_back(function);
    names.push_back(function.getName());
  }
  if (functions.size() == 1 && source.entry.empty())
    return functions.front();
  if (const auto visible =
          llvm::filter_to_vector(functions, [](func::FuncOp one) { return one.isPublic(); });
      visible.size() == 1 && source.entry.empty())
    return visible.front();
  errors << source.name << ": error: ";
  if (functions.empty())
    errors << "there is no func.func with a body";
  else if (source.entry.empty())
    errors << "there are several functions, so name one as the entry: " << llvm::join(names, ", ");
  else
    errors << "there is no function '" << source.entry << "', only: " << llvm::join(names, ", ");
  return failure();
}

/// The entry comes first. The others are private, so that they go once they are inlined.
OwningOpRef<ModuleOp> takeWithCallees(func::FuncOp entry) {
  const SymbolTable symbols(entry->getParentOp());
  OwningOpRef<ModuleOp> module = ModuleOp::create(entry.getLoc());
  llvm::SetVector<Operation *> reached;
  reached.insert(entry);
  for (size_t next = 0; next < reached.size(); ++next) {
    reached[next]->moveBefore(module->getBody(), module->getBody()->end());
    reached[next]->walk([&](func::CallOp call) {
      if (auto callee = symbols.lookup<func::FuncOp>(call.getCallee());
          callee && reached.insert(callee))
        callee.setPrivate();
    });
  }
  return module;
}

} // namespace

std::string gg::decodeText(StringRef text) {
  std::string decoded;
  const std::string aligned = text.str();
  const ArrayRef<char> bytes(aligned.data(), aligned.size());
  if (llvm::hasUTF16ByteOrderMark(bytes) && llvm::convertUTF16ToUTF8String(bytes, decoded))
    return decoded;
  text.consume_front("\xEF\xBB\xBF");
  return text.str();
}

Status gg::withEntry(const Source &source, function_ref<LogicalResult(ModuleOp)> use) {
  GG_TRY(checkLimits(source));
  DialectRegistry registry;
  registerDialects(registry);
  MLIRContext context(registry, MLIRContext::Threading::DISABLED);
  context.printOpOnDiagnostic(false);

  // A diagnostic would open any file that a `loc(...)` in the text names, to quote it.
  llvm::SourceMgr sources;
  sources.setVirtualFileSystem(llvm::makeIntrusiveRefCnt<llvm::vfs::InMemoryFileSystem>());
  sources.AddNewSourceBuffer(
      llvm::MemoryBuffer::getMemBufferCopy(decodeText(source.text), source.name), SMLoc());
  std::string message;
  llvm::raw_string_ostream errors(message);
  const SourceMgrDiagnosticHandler handler(sources, &context, errors);

  Block block;
  if (succeeded(parseSourceFile(sources, &block, ParserConfig(&context)))) {
    const Location start = FileLineColLoc::get(&context, source.name, 1, 1);
    OwningOpRef<ModuleOp> parsed =
        detail::constructContainerOpForParserIfNecessary<ModuleOp>(&block, &context, start);
    FailureOr<func::FuncOp> entry = failure();
    if (parsed)
      entry = pickEntry(*parsed, source, errors);
    if (succeeded(entry)) {
      OwningOpRef<ModuleOp> module = takeWithCallees(*entry);
      if (succeeded(use(*module)))
        return {};
    }
  }
  if (message.size() > kMaxMessageBytes)
    message = message.substr(0, kMaxMessageBytes) + " ...";
  return compileFailure(StringRef(message).rtrim().str());
}
