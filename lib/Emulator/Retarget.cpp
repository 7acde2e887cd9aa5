//===- Retarget.cpp - From a GPU kernel to a host function ----------------===//
//
// Pointers keep their address spaces, which the host ignores, and all become 64 bits wide. That is
// harmless, because nothing is accessed through them: an access passes its address as an integer,
// cut to 32 bits for shared memory.
//
//===----------------------------------------------------------------------===//

#include "Retarget.h"

#include "llvm/Analysis/ValueTracking.h"
#include "llvm/IR/IRBuilder.h"
#include "llvm/IR/InlineAsm.h"
#include "llvm/IR/InstIterator.h"
#include "llvm/IR/IntrinsicInst.h"
#include "llvm/IR/Module.h"
#include "llvm/IR/ReplaceConstant.h"
#include "llvm/IR/Verifier.h"
#include "llvm/Target/TargetMachine.h"

using namespace llvm;
using namespace gg::emulator;

namespace {

/// The same number on both vendors' chips.
constexpr unsigned kSharedSpace = 3;

bool isShared(const Value *pointer) {
  return pointer->getType()->getPointerAddressSpace() == kSharedSpace;
}

Error unsupported(const Twine &what) {
  return createStringError("the emulator does not support " + what);
}

class Rewriter {
public:
  Rewriter(Function &function, const gg::LaunchPlan &plan, ArrayRef<Operation> operations)
      : module(*function.getParent()), plan(plan), operations(operations),
        builder(function.getContext()), lane(function.getArg(1)) {}

  Error rewrite(Instruction &instruction);

private:
  Error rewriteAccess(Instruction &access);
  Error rewriteIntrinsic(CallInst &call);
  Error rewriteAssembly(CallInst &call, InlineAsm &assembly);
  Error callOperation(StringRef name, Instruction &instruction, ArrayRef<Value *> operands);
  void invoke(StringRef name, uint64_t bytes);
  void takeResult(Instruction &instruction, function_ref<uint64_t(unsigned)> placeOf);
  void rewriteCast(AddrSpaceCastInst &cast);
  void checkDivision(BinaryOperator &division);

  const Operation *find(StringRef name) const {
    const auto *found = find_if(operations, [&](auto &known) { return known.name == name; });
    return found == operations.end() ? nullptr : found;
  }
  Value *call(StringRef symbol, Type *result, ArrayRef<Value *> arguments);
  void require(Value *condition, StringRef otherwise);
  Value *genericAddress(Value *pointer);
  Value *inLane(uint64_t offset) {
    return offset ? builder.CreateConstGEP1_64(builder.getInt8Ty(), lane, offset) : lane;
  }
  uint64_t bytesOf(Type *type) const { return module.getDataLayout().getTypeStoreSize(type); }

  Module &module;
  const gg::LaunchPlan &plan;
  ArrayRef<Operation> operations;
  IRBuilder<> builder;
  Value *lane;
  int sites = 0;
};

Value *Rewriter::call(StringRef symbol, Type *result, ArrayRef<Value *> arguments) {
  SmallVector<Value *> values = {lane};
  append_range(values, arguments);
  auto types = to_vector(map_range(values, [](Value *value) { return value->getType(); }));
  FunctionCallee callee =
      module.getOrInsertFunction(symbol, FunctionType::get(result, types, false));
  return builder.CreateCall(callee, values);
}

void Rewriter::require(Value *condition, StringRef otherwise) {
  call(
      kRequireSymbol, builder.getVoidTy(),
      {builder.CreateZExt(condition, builder.getInt32Ty()), builder.CreateGlobalString(otherwise)});
}

Value *Rewriter::genericAddress(Value *pointer) {
  if (!isShared(pointer))
    return builder.CreatePtrToInt(pointer, builder.getInt64Ty());
  Value *address = builder.CreatePtrToInt(pointer, builder.getInt32Ty());
  return builder.CreateOr(builder.CreateZExt(address, builder.getInt64Ty()), kSharedWindow);
}

void Rewriter::rewriteCast(AddrSpaceCastInst &cast) {
  Value *address = genericAddress(cast.getPointerOperand());
  if (isShared(&cast))
    address = builder.CreateTrunc(address, builder.getInt32Ty());
  cast.replaceAllUsesWith(builder.CreateIntToPtr(address, cast.getType()));
  cast.eraseFromParent();
}

Error Rewriter::rewriteAccess(Instruction &access) {
  Value *pointer = getLoadStorePointerOperand(&access);
  Type *type = getLoadStoreType(&access);
  uint64_t bytes = bytesOf(type);
  if (bytes > kMailboxBytes)
    return unsupported("an access of " + Twine(bytes) + " bytes");
  // The back end picks the widest instruction that the stated alignment allows.
  uint64_t alignment =
      std::min({getLoadStoreAlignment(&access).value(), bit_floor(bytes), uint64_t(16)});
  Value *address = genericAddress(pointer);
  Value *arguments[] = {builder.getInt32(sites++), builder.getInt32(bytes),
                        builder.getInt32(alignment), address};

  if (auto *store = dyn_cast<StoreInst>(&access)) {
    builder.CreateAlignedStore(store->getValueOperand(), lane, Align(16));
    call(kStoreSymbol, builder.getVoidTy(), arguments);
  } else if (auto *table = dyn_cast<GlobalVariable>(getUnderlyingObject(pointer, 0))) {
    uint64_t size = bytesOf(table->getValueType());
    Value *offset = builder.CreateSub(address, genericAddress(table));
    require(builder.CreateICmpULT(offset, builder.getInt64(size < bytes ? 0 : size - bytes + 1)),
            "reads outside a constant table");
    access.replaceAllUsesWith(builder.CreateAlignedLoad(type, pointer, Align(1)));
  } else {
    Value *place = call(kLoadSymbol, builder.getPtrTy(), arguments);
    access.replaceAllUsesWith(builder.CreateAlignedLoad(type, place, Align(1)));
  }
  access.eraseFromParent();
  return Error::success();
}

void Rewriter::invoke(StringRef name, uint64_t bytes) {
  builder.CreateStore(builder.getInt32(sites++), inLane(offsetof(Lane, site)));
  call(name, builder.getVoidTy(), builder.getInt32(bytes));
}

/// Members of a structure are loaded one by one, which the fast instruction selector can do.
/// `placeOf` gives each one's offset in the lane.
void Rewriter::takeResult(Instruction &instruction, function_ref<uint64_t(unsigned)> placeOf) {
  auto load = [&](Type *type, unsigned member) {
    return builder.CreateAlignedLoad(type, inLane(placeOf(member)), Align(4));
  };
  for (User *user : make_early_inc_range(instruction.users()))
    if (auto *member = dyn_cast<ExtractValueInst>(user)) {
      member->replaceAllUsesWith(load(member->getType(), member->getIndices()[0]));
      member->eraseFromParent();
    }
  if (instruction.use_empty())
    return;
  auto *members = dyn_cast<StructType>(instruction.getType());
  Value *whole = members ? cast<Value>(PoisonValue::get(members)) : load(instruction.getType(), 0);
  for (unsigned index = 0; members && index < members->getNumElements(); ++index)
    whole = builder.CreateInsertValue(whole, load(members->getElementType(index), index), index);
  instruction.replaceAllUsesWith(whole);
}

Error Rewriter::callOperation(StringRef name, Instruction &instruction,
                              ArrayRef<Value *> operands) {
  const Operation *operation = find(name);
  if (!operation)
    return unsupported("the intrinsic llvm." + name + " on " + plan.target);

  if (operation->run) {
    Type *sized = instruction.getType();
    if (sized->isVoidTy())
      sized = operands.empty() ? builder.getInt32Ty() : operands[0]->getType();
    uint64_t offset = 0;
    for (Value *operand : operands) {
      if (operand->getType()->isIntegerTy(1))
        operand = builder.CreateZExt(operand, builder.getInt32Ty());
      builder.CreateAlignedStore(operand, inLane(offset), commonAlignment(Align(16), offset));
      offset += alignTo(bytesOf(operand->getType()), 4);
    }
    if (std::max(offset, bytesOf(sized)) > kMailboxBytes)
      return unsupported("llvm." + name + " on values this large");
    invoke(name, bytesOf(sized));
    auto *members = dyn_cast<StructType>(instruction.getType());
    takeResult(instruction, [&](unsigned index) -> uint64_t {
      return members ? module.getDataLayout().getStructLayout(members)->getElementOffset(index) : 0;
    });
  }
  instruction.eraseFromParent();
  return Error::success();
}

Error Rewriter::rewriteAssembly(CallInst &call, InlineAsm &assembly) {
  // No instruction, with its result in its operand's register: a copy hidden from the optimiser.
  if (assembly.getAsmString().empty() && call.arg_size() == 1 &&
      assembly.getConstraintString().ends_with(",0")) {
    call.replaceAllUsesWith(call.getArgOperand(0));
    call.eraseFromParent();
    return Error::success();
  }
  if (!find(kAssembly))
    return unsupported("inline assembly");

  auto placeOf = [](unsigned number) { return offsetof(Lane, registers) + 8 * uint64_t(number); };
  const InlineAsm::ConstraintInfoVector constraints = assembly.ParseConstraints();
  const Use *input = call.arg_begin();
  for (auto [place, constraint] : enumerate(constraints)) {
    unsigned number = place;
    StringRef(constraint.Codes.front()).consumeInteger(10, number); // It may be tied to a result.
    if (number >= kAssemblyOperands && constraint.Type != InlineAsm::isClobber)
      return unsupported("inline assembly with so many operands");
    if (constraint.Type == InlineAsm::isInput)
      builder.CreateStore(*input++, inLane(placeOf(number)));
  }
  builder.CreateStore(builder.CreateGlobalString(assembly.getAsmString()), lane);
  invoke(kAssembly, 0);
  takeResult(call, placeOf);
  call.eraseFromParent();
  return Error::success();
}

Error Rewriter::rewriteIntrinsic(CallInst &call) {
  if (auto *assembly = dyn_cast<InlineAsm>(call.getCalledOperand()))
    return rewriteAssembly(call, *assembly);
  auto *intrinsic = dyn_cast<IntrinsicInst>(&call);
  if (!intrinsic)
    return unsupported("a call of '" + call.getCalledOperand()->getName() + "'");
  if (auto *assumption = dyn_cast<AssumeInst>(intrinsic)) {
    require(assumption->getArgOperand(0), "breaks an assumption that the compiler relies on");
    call.eraseFromParent();
    return Error::success();
  }
  // The GPUs' back ends fuse it for every type, and the host's only for some.
  if (intrinsic->getIntrinsicID() == Intrinsic::fmuladd)
    call.setCalledFunction(
        Intrinsic::getOrInsertDeclaration(&module, Intrinsic::fma, call.getType()));
  // Arithmetic such as llvm.fma means the same on the host.
  if (!call.getCalledFunction()->isTargetIntrinsic() &&
      (call.doesNotAccessMemory() || intrinsic->isAssumeLikeIntrinsic()))
    return Error::success();
  const size_t prefix = StringRef("llvm.").size();
  StringRef name = call.getCalledFunction()->getName().drop_front(prefix);
  if (!find(name))
    name = Intrinsic::getBaseName(intrinsic->getIntrinsicID()).drop_front(prefix);
  return callOperation(name, call, SmallVector<Value *>(call.args()));
}

/// The host would end the process.
void Rewriter::checkDivision(BinaryOperator &division) {
  if (isSafeToSpeculativelyExecute(&division))
    return;
  Type *type = division.getType();
  Value *dividend = division.getOperand(0), *divisor = division.getOperand(1);
  Value *defined = builder.CreateIsNotNull(divisor);
  if (is_contained({Instruction::SDiv, Instruction::SRem}, division.getOpcode())) {
    Value *least = ConstantInt::get(type, APInt::getSignedMinValue(type->getScalarSizeInBits()));
    Value *fits = builder.CreateOr(builder.CreateICmpNE(dividend, least),
                                   builder.CreateICmpNE(divisor, Constant::getAllOnesValue(type)));
    defined = builder.CreateAnd(defined, fits);
  }
  require(type->isVectorTy() ? builder.CreateAndReduce(defined) : defined,
          "divides by zero, or overflows a division");
}

Error Rewriter::rewrite(Instruction &instruction) {
  builder.SetInsertPoint(&instruction);
  if (isa<LoadInst, StoreInst>(instruction))
    return rewriteAccess(instruction);
  if (auto *call = dyn_cast<CallInst>(&instruction))
    return rewriteIntrinsic(*call);
  if (auto *fence = dyn_cast<FenceInst>(&instruction)) {
    if (isReleaseOrStronger(fence->getOrdering()))
      return callOperation(kReleaseFence, instruction, {});
    fence->eraseFromParent();
  } else if (auto *cast = dyn_cast<AddrSpaceCastInst>(&instruction)) {
    rewriteCast(*cast);
  } else if (instruction.isIntDivRem()) {
    checkDivision(llvm::cast<BinaryOperator>(instruction));
  } else if (isa<UnreachableInst>(instruction)) {
    require(builder.getFalse(), "reaches code that is marked unreachable");
  } else if (isa<AllocaInst>(instruction) || instruction.mayReadOrWriteMemory()) {
    return unsupported(Twine("the instruction '") + instruction.getOpcodeName() + "'");
  }
  return Error::success();
}

/// Moves the kernel's body into a Cluster::Entry, and drops every other body.
Function &extractBody(Function &kernel) {
  Module &module = *kernel.getParent();
  LLVMContext &context = module.getContext();
  Type *parameters[] = {kernel.getArg(0)->getType(), PointerType::getUnqual(context)};
  Function *entry = Function::Create(FunctionType::get(Type::getVoidTy(context), parameters, false),
                                     GlobalValue::ExternalLinkage, 0, kEntrySymbol, &module);
  entry->addFnAttr(Attribute::NoUnwind);
  entry->splice(entry->end(), &kernel);
  kernel.getArg(0)->replaceAllUsesWith(entry->getArg(0));
  for (Function &function : module)
    if (&function != entry)
      function.deleteBody();
  return *entry;
}

/// Gives the shared array its address. Constant tables stay.
Error placeGlobals(Module &module, const gg::LaunchPlan &plan) {
  int arrays = 0;
  for (GlobalVariable &global : make_early_inc_range(module.globals())) {
    // Casts of its address have to be instructions to be rewritten.
    convertUsersOfConstantsToInstructions({&global});
    global.removeDeadConstantUsers();
    if (global.use_empty()) {
      global.eraseFromParent();
    } else if (isShared(&global)) {
      uint64_t bytes = module.getDataLayout().getTypeAllocSize(global.getValueType());
      if (++arrays > 1)
        return unsupported("more than one shared array");
      if (bytes != 0 && bytes != uint64_t(plan.sharedBytes))
        return createStringError("the shared array has " + Twine(bytes) +
                                 " bytes, but the launch plan says " + Twine(plan.sharedBytes));
      Constant *base = ConstantInt::get(Type::getInt64Ty(module.getContext()), kSharedBase);
      global.replaceAllUsesWith(ConstantExpr::getIntToPtr(base, global.getType()));
      global.eraseFromParent();
    } else if (!global.isConstant() || global.isDeclaration()) {
      return unsupported("the global variable '" + global.getName() + "'");
    }
  }
  return Error::success();
}

/// At worst every value is spilled, in pieces that are padded, and once more as a temporary.
uint64_t boundFrame(Function &function) {
  uint64_t bytes = 0;
  for (Instruction &instruction : instructions(function))
    if (Type *type = instruction.getType(); type->isSized())
      bytes += 4 * alignTo(function.getDataLayout().getTypeAllocSize(type), 8);
  return bytes;
}

} // namespace

Error gg::emulator::retarget(Module &module, const LaunchPlan &plan, ArrayRef<Operation> operations,
                             const TargetMachine &host) {
  Function *kernel = module.getFunction(plan.entry);
  if (!kernel || kernel->isDeclaration() || kernel->arg_size() != 1 ||
      !kernel->getArg(0)->getType()->isPointerTy())
    return createStringError("the module has no kernel '" + plan.entry +
                             "' that takes an argument block");
  module.setTargetTriple(host.getTargetTriple());
  module.setDataLayout(host.createDataLayout());
  Function &entry = extractBody(*kernel);
  if (Error error = placeGlobals(module, plan))
    return error;

  // Rewriting a call erases the instructions that take its result apart.
  SmallVector<WeakVH, 0> original;
  for (Instruction &instruction : instructions(entry))
    original.emplace_back(&instruction);
  Rewriter rewriter(entry, plan, operations);
  for (Value *instruction : original)
    if (instruction)
      if (Error error = rewriter.rewrite(*cast<Instruction>(instruction)))
        return error;

  for (Function &function : make_early_inc_range(module))
    if (function.isDeclaration() && function.use_empty())
      function.eraseFromParent();
  Type *i64 = Type::getInt64Ty(module.getContext());
  module.insertGlobalVariable(new GlobalVariable(i64, true, GlobalValue::ExternalLinkage,
                                                 ConstantInt::get(i64, boundFrame(entry)),
                                                 kFrameBytesSymbol));
  std::string problems;
  raw_string_ostream stream(problems);
  if (verifyModule(module, &stream))
    return createStringError("the retargeted kernel is not valid: " + problems);
  return Error::success();
}
