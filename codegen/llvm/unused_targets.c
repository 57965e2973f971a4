/*
 * lld and machine.c initialize every target that LLVM was built with. In a static link, these empty
 * functions take the place of those for which onnxcc has no triple, and keep their code out.
 */
#define STUB(name)   \
    void name(void); \
    void name(void)  \
    {                \
    }

#define OMIT(target)                         \
    STUB(LLVMInitialize##target##TargetInfo) \
    STUB(LLVMInitialize##target##Target)     \
    STUB(LLVMInitialize##target##TargetMC)   \
    STUB(LLVMInitialize##target##AsmPrinter) \
    STUB(LLVMInitialize##target##AsmParser)

/* The build defines this as an OMIT for each. */
#ifdef UNUSED_TARGETS
UNUSED_TARGETS
#else
OMIT(None)
#endif
