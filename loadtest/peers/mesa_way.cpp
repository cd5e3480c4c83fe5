// The baseline for cold compiles: LLVM called as Mesa calls it. It links the shared library, keeps
// a target machine and both pass managers, and makes a new context for each module.
//
// Takes a GPU and a pipeline. Reads lines of "BITCODE OBJECT", writes the object, and answers with
// microseconds.

#include <chrono>
#include <fstream>
#include <iostream>
#include <llvm-c/Target.h>
#include <llvm/Bitcode/BitcodeReader.h>
#include <llvm/IR/LegacyPassManager.h>
#include <llvm/IR/Verifier.h>
#include <llvm/MC/TargetRegistry.h>
#include <llvm/Passes/PassBuilder.h>
#include <llvm/Support/CommandLine.h>
#include <llvm/Support/MemoryBuffer.h>
#include <llvm/Target/TargetMachine.h>

using namespace llvm;

static TargetMachine *machine_for(const std::string &gpu) {
  Triple triple("amdgcn-mesa-mesa3d");
  std::string error;
  return TargetRegistry::lookupTarget(triple, error)->createTargetMachine(triple, gpu, "", {}, {});
}

struct Compiler {
  std::unique_ptr<TargetMachine> machine;
  PassBuilder builder{machine.get()};
  LoopAnalysisManager loops;
  FunctionAnalysisManager functions;
  CGSCCAnalysisManager components;
  ModuleAnalysisManager modules;
  ModulePassManager optimizer;
  SmallString<0> object;
  raw_svector_ostream stream{object};
  legacy::PassManager generator;

  Compiler(const std::string &gpu, StringRef pipeline) : machine(machine_for(gpu)) {
    builder.registerLoopAnalyses(loops);
    builder.registerFunctionAnalyses(functions);
    builder.registerCGSCCAnalyses(components);
    builder.registerModuleAnalyses(modules);
    builder.crossRegisterProxies(loops, functions, components, modules);
    cantFail(builder.parsePassPipeline(optimizer, pipeline));
    machine->addPassesToEmitFile(generator, stream, nullptr, CodeGenFileType::ObjectFile);
  }

  void compile(MemoryBufferRef bitcode) {
    LLVMContext context;
    auto module = cantFail(parseBitcodeFile(bitcode, context));
    if (verifyModule(*module))
      abort();
    optimizer.run(*module, modules);
    modules.clear();
    object.clear();
    generator.run(*module);
  }
};

int main(int, char **argv) {
  LLVMInitializeAMDGPUTargetInfo();
  LLVMInitializeAMDGPUTarget();
  LLVMInitializeAMDGPUTargetMC();
  LLVMInitializeAMDGPUAsmPrinter();
  LLVMInitializeAMDGPUAsmParser();
  const char *options[] = {argv[0], "-amdgpu-enable-image-intrinsic-optimizer=false"};
  cl::ParseCommandLineOptions(2, options);

  Compiler compiler(argv[1], argv[2]);
  for (std::string input, output; std::cin >> input >> output;) {
    auto bitcode = std::move(*MemoryBuffer::getFile(input));
    auto start = std::chrono::steady_clock::now();
    compiler.compile(*bitcode);
    std::chrono::duration<double, std::micro> time = std::chrono::steady_clock::now() - start;
    std::ofstream(output).write(compiler.object.data(), compiler.object.size());
    std::cout << time.count() << std::endl;
  }
}
