// lld, for a compiler that needs no other linker. It has no C API.
#include <lld/Common/Driver.h>
#include <llvm/Support/Error.h>
#include <llvm/Support/MemoryBuffer.h>
#include <llvm/WindowsManifest/WindowsManifestMerger.h>

#include <random>

LLD_HAS_DRIVER(elf)
LLD_HAS_DRIVER(coff)
LLD_HAS_DRIVER(macho)

extern "C" int linker_main(int argc, char **argv)
{
    const lld::DriverDef drivers[] = {{lld::Gnu, &lld::elf::link},
                                      {lld::WinLink, &lld::coff::link},
                                      {lld::Darwin, &lld::macho::link}};
    const llvm::ArrayRef<const char *> arguments(argv, argv + argc);
    return lld::lldMain(arguments, llvm::outs(), llvm::errs(), drivers).retCode;
}

// Manifests are never merged here, and LLVM's own code for that would bring in libxml2 and ICU.
namespace llvm::windows_manifest
{
class WindowsManifestMerger::WindowsManifestMergerImpl
{
};
bool isAvailable()
{
    return false;
}
WindowsManifestMerger::WindowsManifestMerger() = default;
WindowsManifestMerger::~WindowsManifestMerger() = default;
Error WindowsManifestMerger::merge(MemoryBufferRef)
{
    return createStringError("no manifests");
}
std::unique_ptr<MemoryBuffer> WindowsManifestMerger::getMergedManifest()
{
    return nullptr;
}
} // namespace llvm::windows_manifest

// LLVM's only call that needs glibc 2.36, which would keep the wheel from Ubuntu 22.04.
extern "C" uint32_t arc4random() noexcept
{
    return std::random_device()();
}
