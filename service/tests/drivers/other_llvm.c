/* Runs an AMDGPU code generator three times, in an LLVM that the shim does not support. */
#include <stdio.h>

void LLVMInitializeAMDGPUTargetInfo(void), LLVMInitializeAMDGPUTarget(void);
void LLVMInitializeAMDGPUTargetMC(void);
int LLVMGetTargetFromTriple(const char *triple, void **target, char **error);
void *LLVMCreateTargetMachine(void *target, const char *triple, const char *gpu,
                              const char *features, int level, int relocation, int code_model);
char *LLVMGetTargetMachineCPU(void *machine);
void *LLVMContextCreate(void), *LLVMModuleCreateWithNameInContext(const char *name, void *context);
void create_pass_manager(void *manager) __asm__("_ZN4llvm6legacy11PassManagerC1Ev");
void run_pass_manager(void *manager, void *module) __asm__("_ZN4llvm6legacy11PassManager3runERNS_6ModuleE");

int main(void)
{
    const char *triple = "amdgcn-mesa-mesa3d";
    void *target, *manager[16];
    LLVMInitializeAMDGPUTargetInfo();
    LLVMInitializeAMDGPUTarget();
    LLVMInitializeAMDGPUTargetMC();
    LLVMGetTargetFromTriple(triple, &target, NULL);
    void *machine = LLVMCreateTargetMachine(target, triple, "gfx1030", "", 2, 0, 0);
    create_pass_manager(manager);
    for (int i = 0; i < 3; i++)
        run_pass_manager(manager, LLVMModuleCreateWithNameInContext("", LLVMContextCreate()));
    puts(LLVMGetTargetMachineCPU(machine));
    return 0;
}
