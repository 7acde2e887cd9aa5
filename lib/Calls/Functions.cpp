//===- Functions.cpp - A call's function, as IR ---------------------------===//

#include "Planner.h"
#include "gg/Compiler/Isolation.h"
#include "gg/Compiler/Parse.h"
#include "gg/Dialect/GroupedMM/GroupedMM.h"

#include "mlir/AsmParser/AsmParser.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/IR/Verifier.h"

using namespace mlir;
using namespace gg;
using namespace gg::calls;

namespace {

Type typeOf(MLIRContext *context, const Argument &argument) {
  using namespace grouped_mm;
  if (!argument.tensor)
    return nullptr;
  Attribute encoding;
  if (const Layout layout = argument.layout; layout.align)
    encoding = LayoutAttr::get(context, layout.columnMajor ? Order::ColumnMajor : Order::RowMajor,
                               layout.align);
  if (argument.separate)
    encoding = SeparateAttr::get(context, cast<LayoutAttr>(encoding));
  return RankedTensorType::get(argument.shape(), parseType(spell(argument.tensor.type), context),
                               encoding);
}

LogicalResult build(func::FuncOp op, const Function &function, Body body) {
  auto b = ImplicitLocOpBuilder::atBlockEnd(op.getLoc(), op.addEntryBlock());
  Values arguments;
  for (const Argument &input : function.inputs)
    arguments.push_back(
        input.tensor ? op.front().addArgument(typeOf(b.getContext(), input), b.getLoc()) : Value());
  const Values results =
      body(b, arguments, llvm::map_to_vector(function.results, [&](auto &result) {
             return typeOf(b.getContext(), result);
           }));
  func::ReturnOp::create(b, results);
  op.setType(b.getFunctionType(op.front().getArgumentTypes(), ValueRange(results).getTypes()));
  return failure(results.empty() || failed(verify(op)));
}

} // namespace

Status calls::withContext(function_ref<LogicalResult(MLIRContext &)> work) {
  return isolate(LlvmAccess::Shared, [&] {
    DialectRegistry registry;
    registerDialects(registry);
    MLIRContext context(registry, MLIRContext::Threading::DISABLED);
    for (const StringRef dialect : {"arith", "func", "grouped_mm", "linalg", "math", "scf"})
      context.getOrLoadDialect(dialect);
    context.printOpOnDiagnostic(false);
    std::string errors;
    const ScopedDiagnosticHandler handler(
        &context, [&](Diagnostic &error) { errors += (errors.empty() ? "" : "\n") + error.str(); });
    return failed(work(context)) ? invalidArgument(errors) : Status();
  });
}

Result<std::string> calls::writeFunction(const Function &function, Body body) {
  std::string text;
  GG_TRY(withContext([&](MLIRContext &context) {
    OwningOpRef<func::FuncOp> op =
        func::FuncOp::create(UnknownLoc::get(&context), ("gg_" + function.name).str(),
                             FunctionType::get(&context, {}, {}));
    if (failed(build(*op, function, body)))
      return failure();
    llvm::raw_string_ostream stream(text);
    op->print(stream, OpPrintingFlags().assumeVerified());
    return success();
  }));
  return text;
}

FailureOr<DictionaryAttr> calls::parseConfig(ImplicitLocOpBuilder &b, const char *text) {
  if (!text || !*text)
    return DictionaryAttr();
  if (const Status status = checkLimits({text, {}, "config"}); status.failed())
    return b.emitError(status.message), failure();
  if (auto config = dyn_cast_or_null<DictionaryAttr>(parseAttribute(text, b.getContext())))
    return config;
  return b.emitError("config must be a dictionary, such as {band = 4}"), failure();
}
