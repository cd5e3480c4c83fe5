// What LLVM's C API lacks: reusable pass pipelines, hooks inside code generation, positions in
// parse errors, and resource counts. Decisions are made in Rust; `src/ffi/bridge.rs` declares all
// of this.

#include <llvm-c/Core.h>
#include <llvm-c/TargetMachine.h>
#include <llvm/ADT/StringMap.h>
#include <llvm/Analysis/TargetLibraryInfo.h>
#include <llvm/Analysis/UniformityAnalysis.h>
#include <llvm/AsmParser/Parser.h>
#include <llvm/Bitcode/BitcodeReader.h>
#include <llvm/CodeGen/MachineFunctionPass.h>
#include <llvm/CodeGen/TargetInstrInfo.h>
#include <llvm/CodeGen/TargetSubtargetInfo.h>
#include <llvm/IR/DiagnosticInfo.h>
#include <llvm/IR/DiagnosticPrinter.h>
#include <llvm/IR/LegacyPassManager.h>
#include <llvm/IR/ReplaceConstant.h>
#include <llvm/MC/MCCodeEmitter.h>
#include <llvm/MC/TargetRegistry.h>
#include <llvm/Passes/PassBuilder.h>
#include <llvm/Support/SourceMgr.h>
#include <llvm/Target/TargetMachine.h>

using namespace llvm;

struct Text {
  const char *data;
  size_t size;
  operator StringRef() const { return {data, size}; }
};

static Text text(StringRef string) { return {string.data(), string.size()}; }

// Defined in Rust.
extern "C" {
[[noreturn]] void wavesmith_on_error(bool is_unsupported, Text message);
void wavesmith_on_parse_error(Text message, Text source_line, int line, int column);
void wavesmith_on_resource(Text function, Text key, Text value);
void wavesmith_before_selection(LLVMValueRef function, const UniformityInfo *uniformity);
}

// SIInstrInfo::pseudoToMCOpcode: an opcode's encoding on this GPU, or -1. LLVM installs no header
// for it; a release that changes it fails to link.
extern int encoding_of(const TargetInstrInfo *, int) asm("_ZNK4llvm11SIInstrInfo16pseudoToMCOpcodeEi");

namespace llvm::AMDGPU::DepCtr {
int getDefaultDepCtrEncoding(const MCSubtargetInfo &);
}

namespace {

constexpr StringLiteral ResourceRemarks = "kernel-resource-usage";

// Instructions encoded since the current function began.
unsigned encoded_instructions;
// Functions begun since the current module did.
unsigned emitted_functions;
// Every pass composes its remarks while any are wanted, so they are only for a function's last passes.
bool wants_remarks;

class CountingEmitter final : public MCCodeEmitter {
  std::unique_ptr<MCCodeEmitter> inner;

public:
  explicit CountingEmitter(MCCodeEmitter *inner) : inner(inner) {}
  void reset() override { inner->reset(); }
  void encodeInstruction(const MCInst &inst, SmallVectorImpl<char> &bytes,
                         SmallVectorImpl<MCFixup> &fixups,
                         const MCSubtargetInfo &subtarget) const override {
    ++encoded_instructions;
    inner->encodeInstruction(inst, bytes, fixups, subtarget);
  }
};

struct Diagnostics final : DiagnosticHandler {
  bool isAnalysisRemarkEnabled(StringRef pass) const override { return pass == ResourceRemarks; }
  bool isAnyRemarkEnabled() const override { return wants_remarks; }

  bool handleDiagnostics(const DiagnosticInfo &info) override {
    if (auto *remark = dyn_cast<DiagnosticInfoOptimizationBase>(&info)) {
      if (remark->getPassName() == ResourceRemarks) {
        Text function = text(remark->getFunction().getName());
        auto &count = remark->getArgs().back();
        wavesmith_on_resource(function, text(count.Key), text(count.Val));
        if (count.Key == "FunctionName")
          wavesmith_on_resource(function, text("Instructions"), text(utostr(encoded_instructions)));
      }
      return true;
    }
    // LLVM only warns of some things that it cannot compile, and emits a trap for them.
    auto *unsupported = dyn_cast<DiagnosticInfoUnsupported>(&info);
    if (unsupported)
      wavesmith_on_error(true, text(unsupported->getMessage().str()));
    if (info.getSeverity() == DS_Error) {
      std::string message;
      raw_string_ostream stream(message);
      DiagnosticPrinterRawOStream printer(stream);
      info.print(printer);
      bool is_selection = StringRef(message).contains("Illegal instruction detected");
      wavesmith_on_error(is_selection || isa<DiagnosticInfoResourceLimit>(info), text(message));
    }
    return true;
  }
};

// Shows Rust each function as instruction selection will see it, with the analysis it will use.
struct BeforeSelection final : FunctionPass {
  static inline char ID;
  BeforeSelection() : FunctionPass(ID) {}
  StringRef getPassName() const override { return "Wavesmith per-lane guards"; }
  void getAnalysisUsage(AnalysisUsage &usage) const override {
    usage.addRequired<UniformityInfoWrapperPass>();
    usage.setPreservesAll();
  }
  bool runOnFunction(Function &function) override {
    auto &uniformity = getAnalysis<UniformityInfoWrapperPass>().getUniformityInfo();
    wavesmith_before_selection(wrap(&function), &uniformity);
    return true;
  }
};

// LLVM 22 crashes on an instruction that the GPU cannot encode, so name it first. GDS atomics get
// there by mistake: from gfx10 only the `_gfx9` twin of each DS opcode has an encoding. The twin
// lacks only the implicit read of M0, which the instruction keeps as an operand.
struct CheckEncodings final : MachineFunctionPass {
  static inline char ID;
  CheckEncodings() : MachineFunctionPass(ID) {}
  StringRef getPassName() const override { return "Wavesmith encoding check"; }
  void getAnalysisUsage(AnalysisUsage &usage) const override {
    usage.setPreservesAll();
    MachineFunctionPass::getAnalysisUsage(usage);
  }
  bool runOnMachineFunction(MachineFunction &function) override {
    encoded_instructions = 0;
    wants_remarks = true;
    wavesmith_on_resource(text(function.getName()), text("Order"), text(utostr(emitted_functions++)));
    const TargetInstrInfo *opcodes = function.getSubtarget().getInstrInfo();
    for (MachineBasicBlock &block : function)
      for (MachineInstr &inst : block.instrs())
        check(*opcodes, inst);
    return true;
  }

  static void check(const TargetInstrInfo &opcodes, MachineInstr &inst) {
    // An opcode with no encoding on any GPU maps to itself, as do those that are lowered later.
    int encoding = encoding_of(&opcodes, inst.getOpcode());
    if (encoding >= 0 && !opcodes.get(encoding).isPseudo())
      return;
    StringRef name = opcodes.getName(inst.getOpcode());
    // Opcodes are sorted by name, so the twin is among those that the name is a prefix of.
    for (unsigned twin = inst.getOpcode() + 1; name.starts_with("DS_"); ++twin) {
      StringRef suffix = opcodes.getName(twin);
      if (!suffix.consume_front(name))
        break;
      if (suffix == "_gfx9" && encoding_of(&opcodes, twin) >= 0)
        return inst.setDesc(opcodes.get(twin));
    }
    if (encoding < 0)
      wavesmith_on_error(true, text("this GPU has no instruction " + name.lower()));
  }
};

constexpr StringLiteral SkippedPasses[] = {
    // As in Mesa: it makes image_msaa_load, which LLVM gets wrong on gfx12.
    "amdgpu-image-intrinsic-opt",
    // These find nothing to do in an AMDGPU entry point, after having analyses computed for it.
    "consthoist", "expand-memcmp", "fentry-insert", "fixup-statepoint-caller-saved", "machine-sanmd",
    "mergeicmps", "objc-arc-contract", "partially-inline-libcalls", "replace-with-veclib", "safe-stack",
    "shrink-wrap", "stack-frame-layout", "xray-instrumentation",
};

// Receives LLVM's code generation passes in order, and slips ours in between.
struct Splicer final : legacy::PassManagerBase {
  legacy::PassManager &passes;
  unsigned spliced = 0;
  explicit Splicer(legacy::PassManager &passes) : passes(passes) {}

  void add(Pass *pass) override {
    const PassInfo *info = Pass::lookupPassInfo(pass->getPassID());
    StringRef name = info ? info->getPassArgument() : "";
    if (is_contained(SkippedPasses, name))
      return delete pass;
    if (name == "amdgpu-isel")
      passes.add(new BeforeSelection), ++spliced;
    if (name == "branch-relaxation")
      passes.add(new CheckEncodings), ++spliced;
    passes.add(pass);
  }
};

TargetMachine &machine_of(LLVMTargetMachineRef machine) {
  return *reinterpret_cast<TargetMachine *>(machine);
}

} // namespace

struct Optimizer {
  LoopAnalysisManager loops;
  FunctionAnalysisManager functions;
  CGSCCAnalysisManager components;
  ModuleAnalysisManager modules;
  PassBuilder builder;
  ModulePassManager passes;
  explicit Optimizer(TargetMachine &machine) : builder(&machine) {}
};

struct Emitter {
  SmallString<0> output;
  raw_svector_ostream stream{output};
  legacy::PassManager passes;
};

extern "C" {

void wavesmith_prepare_target(LLVMTargetRef target_ref) {
  auto &target = *reinterpret_cast<Target *>(target_ref);
  // LLVM keeps this mask of "no wait" bits from the first GPU that asks, for all later ones. After
  // gfx10.1, which lacks one counter, newer GPUs would wait on it. So ask first for one that has it.
  std::unique_ptr<MCSubtargetInfo> gpu(target.createMCSubtargetInfo(Triple("amdgcn--"), "gfx1030", ""));
  AMDGPU::DepCtr::getDefaultDepCtrEncoding(*gpu);

  static const Target original = target;
  TargetRegistry::RegisterMCCodeEmitter(
      target, [](const MCInstrInfo &opcodes, MCContext &context) -> MCCodeEmitter * {
        return new CountingEmitter(original.createMCCodeEmitter(opcodes, context));
      });
}

void wavesmith_handle_diagnostics(LLVMContextRef context) {
  unwrap(context)->setDiagnosticHandler(std::make_unique<Diagnostics>());
}

// Whatever the module says, sizes and alignments must be this LLVM's from the first instruction.
static std::optional<std::string> amdgpu_layout(StringRef, StringRef) {
  static const std::string layout = Triple("amdgcn--").computeDataLayout();
  return layout;
}

LLVMModuleRef wavesmith_parse_bitcode(LLVMContextRef context, Text bytes) {
  auto module = parseBitcodeFile(MemoryBufferRef(bytes, "shader"), *unwrap(context),
                                 ParserCallbacks(amdgpu_layout));
  if (module)
    return wrap(module->release());
  wavesmith_on_parse_error(text(toString(module.takeError())), text(""), 0, 0);
  return nullptr;
}

// `source` must be followed by a NUL byte.
LLVMModuleRef wavesmith_parse_text(LLVMContextRef context, Text source) {
  SMDiagnostic error;
  auto module = parseAssembly(MemoryBufferRef(source, "shader"), error, *unwrap(context), nullptr,
                              amdgpu_layout);
  if (!module)
    wavesmith_on_parse_error(text(error.getMessage()), text(error.getLineContents()),
                             error.getLineNo(), error.getColumnNo() + 1);
  return wrap(module.release());
}

// 1 if the machine's GPU has the feature, 0 if not, and -1 if LLVM knows no such feature.
int wavesmith_has_feature(LLVMTargetMachineRef machine, Text name) {
  const MCSubtargetInfo &gpu = *machine_of(machine).getMCSubtargetInfo();
  auto features = gpu.getAllProcessorFeatures();
  auto feature = lower_bound(features, StringRef(name));
  return feature != features.end() && feature->Key == StringRef(name) ? gpu.hasFeature(feature->Value) : -1;
}

bool wavesmith_is_divergent_use(const UniformityInfo *uniformity, LLVMUseRef use) {
  return uniformity->isDivergentUse(*unwrap(use));
}

// Turns the constant expressions that use `constant` into instructions.
void wavesmith_expand_users(LLVMValueRef constant) {
  convertUsersOfConstantsToInstructions(unwrap<Constant>(constant));
}

// Points a call at the overload of its intrinsic that fits its arguments, if there is one.
bool wavesmith_retarget_intrinsic(LLVMValueRef value) {
  auto *call = unwrap<CallInst>(value);
  SmallVector<Type *> arguments, overloads;
  for (Value *argument : call->args())
    arguments.push_back(argument->getType());
  Intrinsic::ID id = call->getIntrinsicID();
  auto *type = FunctionType::get(call->getType(), arguments, false);
  if (!Intrinsic::getIntrinsicSignature(id, type, overloads))
    return false;
  call->setCalledFunction(Intrinsic::getOrInsertDeclaration(call->getModule(), id, overloads));
  return true;
}

Optimizer *wavesmith_optimizer_new(LLVMTargetMachineRef machine, Text pipeline) {
  auto *self = new Optimizer(machine_of(machine));
  self->builder.registerModuleAnalyses(self->modules);
  self->builder.registerCGSCCAnalyses(self->components);
  self->builder.registerFunctionAnalyses(self->functions);
  self->builder.registerLoopAnalyses(self->loops);
  self->builder.crossRegisterProxies(self->loops, self->functions, self->components, self->modules);
  cantFail(self->builder.parsePassPipeline(self->passes, pipeline));
  return self;
}

void wavesmith_optimizer_run(Optimizer *self, LLVMModuleRef module) {
  self->passes.run(*unwrap(module), self->modules);
  // Results are keyed by address, and the next module may reuse this one's.
  self->loops.clear();
  self->functions.clear();
  self->components.clear();
  self->modules.clear();
}

void wavesmith_optimizer_free(Optimizer *self) { delete self; }

Emitter *wavesmith_emitter_new(LLVMTargetMachineRef machine_ref, bool assembly) {
  TargetMachine &machine = machine_of(machine_ref);
  // The file is its own load image, so zeroed data must take room in it.
  machine.Options.NoZerosInBSS = true;
  auto *self = new Emitter;
  self->passes.add(new TargetLibraryInfoWrapperPass(machine.getTargetTriple()));
  Splicer splicer(self->passes);
  auto kind = assembly ? CodeGenFileType::AssemblyFile : CodeGenFileType::ObjectFile;
  if (machine.addPassesToEmitFile(splicer, self->stream, nullptr, kind) || splicer.spliced != 2)
    reportFatalInternalError("this LLVM's code generator has no place for Wavesmith's guards");
  return self;
}

// The result lasts until the next run.
Text wavesmith_emitter_run(Emitter *self, LLVMModuleRef module) {
  self->output.clear();
  emitted_functions = 0;
  self->passes.run(*unwrap(module));
  wants_remarks = false;
  return text(self->output);
}

void wavesmith_emitter_free(Emitter *self) { delete self; }
}
